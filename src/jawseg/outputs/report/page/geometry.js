// Points and directions are LPS millimetres: x runs to the patient's left, y backwards, z upwards.

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const scaled = (a, factor) => a.map((value) => value * factor);
export const moved = (point, direction, length) => point.map((value, n) => value + direction[n] * length);
export const minus = (a, b) => moved(a, b, -1);
export const distance = (a, b) => Math.hypot(...minus(a, b));
export const unit = (a) => scaled(a, 1 / (Math.hypot(...a) || 1));
export const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const turned = (matrix, direction) => matrix.map((row) => dot(row, direction));
export const mapped = (matrix, point) => matrix.map((row) => dot(row, point) + row[3]);

/** The side of the patient that a direction mostly points to. Every letter on the page comes from here. */
export function sideLetter(direction) {
  const sizes = direction.map(Math.abs);
  const axis = sizes.indexOf(Math.max(...sizes));
  return ["RL", "AP", "IS"][axis][direction[axis] > 0 ? 1 : 0];
}

/** As radiologists view them: from the feet, from the front and from the left. */
export const PLANES = {
  axial: { right: [1, 0, 0], down: [0, 1, 0], axis: 2 },
  coronal: { right: [1, 0, 0], down: [0, 0, -1], axis: 1 },
  sagittal: { right: [0, 1, 0], down: [0, 0, -1], axis: 0 },
};

/** The box around some points. */
export function boxAround(points) {
  const [low, high] = [Math.min, Math.max].map((end) => [0, 1, 2].map((n) => end(...points.map((point) => point[n]))));
  return { low, high, size: minus(high, low), centre: scaled(moved(low, high, 1), 0.5) };
}

/** The index of the item with the least cost. */
export function cheapest(items, cost) {
  const costs = items.map(cost);
  return costs.indexOf(Math.min(...costs));
}
