// Reads what packing.py wrote.

import { boxAround, mapped } from "./geometry.js";

function blobOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return new Blob([bytes]);
}

async function inflated(base64) {
  const stream = blobOf(base64).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function integers(base64) {
  const bytes = await inflated(base64);
  const count = bytes.length / 4;
  const values = new Uint32Array(count);
  for (let n = 0, value = 0; n < count; n++) {
    const step = bytes[n] | (bytes[n + count] << 8) | (bytes[n + 2 * count] << 16) | (bytes[n + 3 * count] << 24);
    values[n] = value += (step >>> 1) ^ -(step & 1);
  }
  return values;
}

export async function unpackVolume(packed) {
  const { shape, toMm } = packed;
  const grey = new Uint8Array(shape[0] * shape[1] * shape[2]);
  const context = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  let filled = 0;
  for (const jpeg of packed.grey) {
    const image = await createImageBitmap(blobOf(jpeg));
    Object.assign(context.canvas, { width: image.width, height: image.height });
    context.drawImage(image, 0, 0);
    const pixels = context.getImageData(0, 0, image.width, image.height).data;
    for (let n = 0; n < pixels.length; n += 4) grey[filled++] = pixels[n];
    image.close();
  }
  const corners = [0, 1, 2, 3, 4, 5, 6, 7].map((bits) => shape.map((count, n) => ((bits >> n) & 1) * (count - 1)));
  return {
    ...packed,
    ...boxAround(corners.map((corner) => mapped(toMm, corner))),
    grey,
    labels: await inflated(packed.labels),
    // Along x, y and z. The array's axes run most nearly along z, y and x.
    spacing: [2, 1, 0].map((axis) => Math.hypot(...toMm.map((row) => row[axis]))),
  };
}

export async function unpackSurface({ low, step, vertices, faces }) {
  const [steps, corners] = await Promise.all([integers(vertices), integers(faces)]);
  const count = steps.length / 3;
  const points = new Float32Array(steps.length);
  const high = [...low];
  for (let axis = 0; axis < 3; axis++) {
    for (let n = 0; n < count; n++) {
      points[3 * n + axis] = low[axis] + step * steps[axis * count + n];
      high[axis] = Math.max(high[axis], points[3 * n + axis]);
    }
  }
  return { points, corners, low, high };
}
