// report.html: reads the data in the page, and builds the views.

import { all, byId, connectControls } from "./controls.js";
import { PLANES } from "./geometry.js";
import { Panorama } from "./panorama.js";
import { prepareForPaper } from "./paper.js";
import { CloseUp, PlaneView } from "./planes.js";
import { Scene } from "./scene.js";
import { load, update } from "./state.js";
import { unpackSurface, unpackVolume } from "./unpack.js";

async function start(packed) {
  load(packed, await unpackVolume(packed.volume));
  const drawn = packed.labels.filter(({ surface }) => surface);
  const meshes = await Promise.all(drawn.map(async (label) => [label, await unpackSurface(label.surface)]));
  const pins = all(".finding").map((finding, n) => {
    return { number: n + 1, place: JSON.parse(finding.dataset.place ?? "null"), onPick: () => finding.click() };
  });
  const scene = new Scene(byId("model"), meshes, pins.filter(({ place }) => place));
  if (packed.panorama) new Panorama(byId("unrolled"), packed.panorama);
  for (const plane of Object.keys(PLANES)) new PlaneView(byId("planes"), plane);
  for (const closeUp of packed.closeUps) new CloseUp(byId("close-ups"), closeUp);
  connectControls(scene);
  prepareForPaper();
  byId("status").remove();
  update();
}

start(JSON.parse(byId("data").textContent)).catch((error) => {
  byId("status").textContent = `This browser could not show the scan (${error.message}). Try a current one.`;
  throw error;
});
