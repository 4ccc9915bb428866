// What all the views show, and when they are drawn again.

import { clamp, mapped } from "./geometry.js";

/** What data.py gives, and its voxels unpacked. */
export let data, volume;
/** What each value of `volume.labels` is: a label, or a part of one, such as a tooth. Each has its `label`. */
export let regions;
/** Each has `draw`. */
export const views = [];
export const state = {};
let frameRequest = 0;

/** Comes before any view is made. */
export function load(newData, newVolume) {
  [data, volume, regions] = [newData, newVolume, []];
  for (const label of data.labels) regions[label.value] = { ...label, label };
  for (const part of data.parts) regions[part.value] = { ...regions[part.of], ...part };
  Object.assign(state, initialState());
}

/** `window` and `level` are in the page's grey values: air is 0, soft tissue 51 and metal 255. */
export const initialState = () => ({
  cursor: onVoxel(data.start ?? volume.centre),
  centre: volume.centre,
  zoom: 1,
  window: 165,
  level: 95,
  outlines: true,
  fill: false,
  crosshair: true,
  hidden: [],
  // The FDI number of the tooth that was chosen last.
  tooth: null,
});

export function update(changes = {}) {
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

/** Puts the crosshair on a point, and chooses the tooth there. */
export function goTo(point, changes = {}) {
  update({ cursor: point, centre: point, tooth: regionAt(onVoxel(point))?.tooth ?? null, ...changes });
}

/** The nearest point in the volume that lies on its slices. */
export function onVoxel(point) {
  return point.map((value, n) => {
    const steps = Math.round((clamp(value, volume.low[n], volume.high[n]) - volume.low[n]) / volume.spacing[n]);
    return volume.low[n] + steps * volume.spacing[n];
  });
}

/** Where the voxel nearest to an index is in the arrays; -1 outside them. */
export function voxelAt(a, b, c) {
  const shape = volume.shape;
  a = Math.round(a);
  b = Math.round(b);
  c = Math.round(c);
  const inside = a >= 0 && b >= 0 && c >= 0 && a < shape[0] && b < shape[1] && c < shape[2];
  return inside ? (a * shape[1] + b) * shape[2] + c : -1;
}

export const regionAt = (point) => regions[volume.labels[voxelAt(...mapped(volume.toIndex, point))]];
export const isShown = (region) => region !== undefined && !state.hidden.includes(region.label.value);
export const isChosen = (region) => region?.tooth !== undefined && region.tooth === state.tooth;
