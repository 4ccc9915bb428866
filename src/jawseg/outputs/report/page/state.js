// What all the views show, and when they are drawn again.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const volume = await unpackVolume(data.volume).catch((error) => {
  byId("status").textContent = `This browser could not unpack the scan (${error.message}). Try a current one.`;
  throw error;
});
const labelOf = new Map(data.labels.map((label) => [label.value, label]));
const views = [];

/** `window` and `level` are in the page's grey values: air is 0, soft tissue 51 and metal 255. */
const initialState = () => ({
  cursor: onVoxel(data.closeUps.findLast(({ title }) => title.startsWith("Bite"))?.centre ?? volume.centre),
  centre: volume.centre,
  zoom: 1,
  window: 165,
  level: 95,
  outlines: true,
  fill: false,
  crosshair: true,
  hidden: [],
});
const state = initialState();
let frameRequest = 0;

function update(changes = {}) {
  Object.assign(state, changes);
  state.zoom = clamp(state.zoom, 1, 8);
  state.window = clamp(state.window, 4, 255);
  state.level = clamp(state.level, 0, 255);
  state.cursor = onVoxel(state.cursor);
  state.centre = state.centre.map((value, n) => {
    const reach = (volume.size[n] / 2) * (1 - 1 / state.zoom ** 2);
    return clamp(value, volume.centre[n] - reach, volume.centre[n] + reach);
  });
  document.body.ariaBusy = "true";
  frameRequest ||= requestAnimationFrame(() => {
    frameRequest = 0;
    for (const view of views) view.draw();
    document.body.ariaBusy = "false";
  });
}

function goTo(point, zoom = state.zoom) {
  update({ cursor: point, centre: point, zoom });
}

/** The nearest point in the volume that lies on its slices. */
function onVoxel(point) {
  return point.map((value, n) => {
    const steps = Math.round((clamp(value, volume.low[n], volume.high[n]) - volume.low[n]) / volume.spacing[n]);
    return volume.low[n] + steps * volume.spacing[n];
  });
}

/** Where the voxel nearest to an index is in the arrays; -1 outside them. */
function voxelAt(a, b, c) {
  const shape = volume.shape;
  a = Math.round(a);
  b = Math.round(b);
  c = Math.round(c);
  const inside = a >= 0 && b >= 0 && c >= 0 && a < shape[0] && b < shape[1] && c < shape[2];
  return inside ? (a * shape[1] + b) * shape[2] + c : -1;
}

const labelAt = (point) => labelOf.get(volume.labels[voxelAt(...mapped(volume.toIndex, point))]);
const isShown = (label) => label !== undefined && !state.hidden.includes(label.value);
