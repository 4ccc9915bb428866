// Surfaces as renderer.js takes them.

import { cross, distance, minus, moved, unit } from "./geometry.js";
import { regionAt, volume } from "./state.js";

const SLEEVE_SIDES = 12;
/** A sleeve clears the canal's own surface by this much. */
const SLEEVE_GAP_MM = 0.3;

/** A label's mesh, on which each point knows its tooth. */
export function labelSurface(label, mesh) {
  const normals = vertexNormals(mesh);
  const marks = new Float32Array(normals.length / 3);
  for (let n = 0; label.role === "teeth" && n < marks.length; n++) {
    marks[n] = toothBelow(...[mesh.points, normals].map((array) => [...array.subarray(3 * n, 3 * n + 3)]));
  }
  return { ...mesh, label, normals, marks };
}

function toothBelow(point, normal) {
  for (const voxels of [0.6, 1.2, 0, 2]) {
    const tooth = regionAt(moved(point, unit(normal), -voxels * Math.max(...volume.spacing)))?.tooth;
    if (tooth) return tooth;
  }
  return 0;
}

/** A tube around a stretch of canal. */
export function sleeve(label, stretch) {
  const [line, radii] = withRoundEnds(stretch);
  const [points, normals, marks, corners] = [[], [], [], []];
  let [along, across] = [0, [1, 0.1, 0.2]];
  line.forEach((centre, ring) => {
    const ahead = unit(minus(line[Math.min(ring + 1, line.length - 1)], line[Math.max(ring - 1, 0)]));
    const above = unit(cross(ahead, across));
    across = cross(above, ahead);
    along += distance(centre, line[Math.max(ring - 1, 0)]);
    for (let side = 0; side < SLEEVE_SIDES; side++) {
      const angle = (2 * Math.PI * side) / SLEEVE_SIDES;
      const normal = moved(moved([0, 0, 0], across, Math.cos(angle)), above, Math.sin(angle));
      points.push(...moved(centre, normal, radii[ring]));
      normals.push(...normal);
      marks.push(along);
      const [own, next] = [side, (side + 1) % SLEEVE_SIDES].map((n) => ring * SLEEVE_SIDES + n);
      if (ring) corners.push(own - SLEEVE_SIDES, next - SLEEVE_SIDES, next, own - SLEEVE_SIDES, next, own);
    }
  });
  const arrays = Object.entries({ points, normals, marks }).map(([name, values]) => [name, new Float32Array(values)]);
  return { ...Object.fromEntries(arrays), corners: new Uint32Array(corners), label, striped: true };
}

/** A sleeve's centre line and radii, carried on to cover the canal's round end. */
function withRoundEnds({ points, radii }) {
  const rings = points.map((point, n) => [point, radii[n] + SLEEVE_GAP_MM]);
  const cap = ([end, radius], [before]) => {
    return [[0.7, 0.7], [1, 0]].map(([ahead, wide]) => [moved(end, unit(minus(end, before)), ahead * radius), wide * radius]);
  };
  const capped = [...cap(rings[0], rings[1]).reverse(), ...rings, ...cap(rings.at(-1), rings.at(-2))];
  return [0, 1].map((part) => capped.map((ring) => ring[part]));
}

function vertexNormals({ points, corners }) {
  const normals = new Float32Array(points.length);
  for (let n = 0; n < corners.length; n += 3) {
    const a = 3 * corners[n], b = 3 * corners[n + 1], c = 3 * corners[n + 2];
    for (let axis = 0; axis < 3; axis++) {
      const i = (axis + 1) % 3, j = (axis + 2) % 3;
      const area = (points[b + i] - points[a + i]) * (points[c + j] - points[a + j]) - (points[b + j] - points[a + j]) * (points[c + i] - points[a + i]);
      normals[a + axis] += area;
      normals[b + axis] += area;
      normals[c + axis] += area;
    }
  }
  return normals;
}
