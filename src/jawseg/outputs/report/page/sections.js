// A section is an image cut from the volume: grey values, labels, and how surely each pixel has its label.

import { clamp, mapped, turned } from "./geometry.js";
import { rgb } from "./marks.js";
import { isChosen, isShown, regions, state, volume, voxelAt } from "./state.js";

/** A tooth that covers fewer square pixels of the screen has no room for its number. */
const ROOM_FOR_A_NUMBER = 220;
const HATCH_PIXELS = 6;

export function emptySection(width, height) {
  const count = width * height;
  return { width, height, grey: new Uint8Array(count), labels: new Uint8Array(count), lead: new Float32Array(count).fill(0.5) };
}

/** Trilinear interpolation at `corner + column * across + row * down`. A pixel gets the label with most weight. */
export function cutPlane(width, height, corner, across, down) {
  const section = emptySection(width, height);
  const { grey, labels, toIndex } = volume;
  const [slices, rows, columns] = volume.shape;
  const [start, u, v] = [mapped(toIndex, corner), turned(toIndex, across), turned(toIndex, down)];
  const [near, weights] = [new Uint8Array(8), new Float32Array(8)];
  for (let row = 0, pixel = 0; row < height; row++) {
    for (let column = 0; column < width; column++, pixel++) {
      const a = start[0] + column * u[0] + row * v[0];
      const b = start[1] + column * u[1] + row * v[1];
      const c = start[2] + column * u[2] + row * v[2];
      if (voxelAt(a, b, c) < 0) continue;
      const a0 = Math.floor(a), b0 = Math.floor(b), c0 = Math.floor(c);
      let sum = 0.5, mixed = false;
      for (let n = 0; n < 8; n++) {
        const i = a0 + (n >> 2), j = b0 + ((n >> 1) & 1), k = c0 + (n & 1);
        const voxel = (clamp(i, 0, slices - 1) * rows + clamp(j, 0, rows - 1)) * columns + clamp(k, 0, columns - 1);
        weights[n] = (1 - Math.abs(a - i)) * (1 - Math.abs(b - j)) * (1 - Math.abs(c - k));
        sum += weights[n] * grey[voxel];
        near[n] = labels[voxel];
        mixed ||= near[n] !== near[0];
      }
      section.grey[pixel] = sum;
      section.labels[pixel] = near[0];
      for (let n = 0, best = 0; mixed && n < 8; n++) {
        let weight = 0;
        for (let other = n; other < 8; other++) if (near[other] === near[n]) weight += weights[other];
        if (weight <= best) continue;
        best = weight;
        section.labels[pixel] = near[n];
        section.lead[pixel] = Math.max(weight - 0.5, 0.01);
      }
    }
  }
  return section;
}

/** Marching squares: a path for each label value, in pixels of the section. */
function traceOutlines({ width, height, labels, lead }) {
  const paths = new Map();
  const [xs, ys] = [[0.5, 1.5, 1.5, 0.5], [0.5, 0.5, 1.5, 1.5]];
  for (let row = 0; row < height - 1; row++) {
    for (let column = 0, at = row * width; column < width - 1; column++, at++) {
      const first = labels[at];
      if (first === labels[at + 1] && first === labels[at + width] && first === labels[at + width + 1]) continue;
      const ring = [at, at + 1, at + width + 1, at + width];
      for (const value of new Set(ring.map((pixel) => labels[pixel]))) {
        if (!value) continue;
        if (!paths.has(value)) paths.set(value, new Path2D());
        for (let n = 0, crossings = 0; n < 4; n++) {
          const next = (n + 1) % 4;
          if ((labels[ring[n]] === value) === (labels[ring[next]] === value)) continue;
          const share = lead[ring[n]] / (lead[ring[n]] + lead[ring[next]]);
          const point = [column + xs[n] + share * (xs[next] - xs[n]), row + ys[n] + share * (ys[next] - ys[n])];
          paths.get(value)[crossings++ % 2 ? "lineTo" : "moveTo"](...point);
        }
      }
    }
  }
  return paths;
}

/** Each tooth that the section shows, and its middle on the screen. */
export function toothPlaces(section, scale) {
  section.teeth ??= toothSums(section);
  return [...section.teeth]
    .filter(([region, { count }]) => isShown(region) && count * scale ** 2 >= ROOM_FOR_A_NUMBER)
    .map(([region, { count, x, y }]) => [region.tooth, [(x / count + 0.5) * scale, (y / count + 0.5) * scale]]);
}

function toothSums({ width, labels }) {
  const sums = new Map();
  labels.forEach((value, pixel) => {
    if (!regions[value]?.tooth) return;
    if (!sums.has(regions[value])) sums.set(regions[value], { count: 0, x: 0, y: 0 });
    const sum = sums.get(regions[value]);
    sum.count++;
    sum.x += pixel % width;
    sum.y += Math.floor(pixel / width);
  });
  return sums;
}

/** The colour that is laid over a region, and whether only in stripes, as over what is estimated. */
function tintOf(region) {
  if (!isShown(region)) return null;
  if (region.estimated && (state.outlines || state.fill)) return { colour: region.colour, isHatched: true };
  return state.fill || (state.outlines && isChosen(region)) ? { colour: region.colour, isHatched: false } : null;
}

/** Draws a section with its top left corner at the origin, each of its pixels `scale` wide. */
export function paintSection(context, section, scale) {
  const { width, height, grey, labels } = section;
  const image = new ImageData(width, height);
  const tints = Array.from({ length: 256 }, (_, value) => tintOf(regions[value]));
  const [black, gain] = [state.level - state.window / 2, 255 / state.window];
  const period = Math.max(Math.round(HATCH_PIXELS / scale), 3);
  for (let pixel = 0; pixel < grey.length; pixel++) {
    const shade = clamp((grey[pixel] - black) * gain, 0, 255);
    let tint = tints[labels[pixel]];
    if (tint?.isHatched && ((pixel % width) + Math.floor(pixel / width)) % period >= period / 3) tint = null;
    for (let n = 0; n < 3; n++) image.data[4 * pixel + n] = tint ? 0.55 * shade + 0.45 * tint.colour[n] : shade;
    image.data[4 * pixel + 3] = 255;
  }
  section.canvas ??= Object.assign(document.createElement("canvas"), { width, height });
  section.canvas.getContext("2d").putImageData(image, 0, 0);
  context.save();
  context.scale(scale, scale);
  context.drawImage(section.canvas, 0, 0);
  if (state.outlines) paintOutlines(context, (section.outlines ??= traceOutlines(section)), scale);
  context.restore();
}

/** Where two regions touch, the smaller label's line is seen: a tooth's or a canal's, and not its jaw's. */
function paintOutlines(context, outlines, scale) {
  const shown = [...outlines].map(([value, path]) => ({ region: regions[value], path })).filter(({ region }) => isShown(region));
  for (const { region, path } of shown.sort((a, b) => b.region.ml - a.region.ml || a.region.value - b.region.value)) {
    context.lineWidth = (region.role === "canal" || isChosen(region) ? 1.75 : 1.25) / scale;
    context.strokeStyle = rgb(region.colour);
    context.stroke(path);
  }
}
