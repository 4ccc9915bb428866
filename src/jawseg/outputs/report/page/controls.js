// Connects the lists, the tooth chart and the sliders of page.html to the views.

import { moved, unit } from "./geometry.js";
import { data, goTo, initialState, regionAt, state, update, views, volume } from "./state.js";
import { enlarge } from "./view.js";

export const byId = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
const TOGGLES = ["outlines", "fill", "crosshair"];
const CLOSE_ZOOM = 2.5;

export function connectControls(scene) {
  const boxes = all("#labels input");
  for (const box of boxes) {
    box.style.accentColor = box.dataset.colour;
    box.onchange = () => update({ hidden: data.labels.filter((_, n) => !boxes[n].checked && !boxes[n].disabled).map(({ value }) => value) });
  }
  for (const element of all("[data-tint]")) element.style.setProperty("--tint", element.dataset.tint);
  for (const name of ["window", "level"]) byId(name).oninput = ({ target }) => update({ [name]: target.valueAsNumber });
  for (const name of TOGGLES) byId(name).onclick = () => update({ [name]: !state[name] });
  byId("zoom").oninput = ({ target }) => update({ zoom: target.valueAsNumber, centre: state.cursor });
  byId("reset").onclick = () => {
    for (const view of views) view.reset?.();
    for (const finding of all(".finding")) finding.ariaCurrent = "false";
    update(initialState());
  };
  for (const button of all("[data-place]")) button.onclick = () => lead(button, scene);
  document.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (key === "Escape") enlarge(null);
    if (key.toLowerCase() === "o" && !ctrlKey && !metaKey) byId("outlines").click();
  };
  views.push({ draw: () => showState(boxes) });
}

/** Takes every view to a button's place, and shows the label there. */
function lead(button, scene) {
  const place = JSON.parse(button.dataset.place);
  const label = labelNear(place);
  const isWhole = button.matches("#labels *");
  for (const finding of all(".finding")) finding.ariaCurrent = String(finding === button);
  enlarge(null);
  goTo(place, {
    crosshair: true,
    zoom: isWhole ? state.zoom : Math.max(state.zoom, CLOSE_ZOOM),
    hidden: state.hidden.filter((value) => value !== label?.value),
    ...(button.dataset.tooth && { tooth: Number(button.dataset.tooth) }),
  });
  if (!isWhole) scene.present(place, label);
  if (!button.dataset.tooth) byId("planes").scrollIntoView({ block: "nearest" });
}

/** A finding's place may lie in a gap, or just beyond a cut. */
function labelNear(place) {
  const directions = [-1, 0, 1].flatMap((x) => [-1, 0, 1].flatMap((y) => [-1, 0, 1].map((z) => unit([x, y, z]))));
  const points = [0, 1, 2, 4, 6, 9].flatMap((mm) => directions.map((direction) => moved(place, direction, mm)));
  return points.map(regionAt).find(Boolean)?.label;
}

function showState(boxes) {
  const [air, metal] = volume.greyRange;
  const inScan = (value) => Number(((value * (metal - air)) / 255).toPrecision(3));
  const texts = { window: inScan(state.window), level: inScan(state.level + (255 * air) / (metal - air)), zoom: `${state.zoom.toFixed(1)}\u00d7` };
  for (const [name, text] of Object.entries(texts)) {
    byId(name).value = state[name];
    byId(name).nextElementSibling.textContent = text;
  }
  for (const name of TOGGLES) byId(name).ariaPressed = String(state[name]);
  boxes.forEach((box, n) => (box.checked = !box.disabled && !state.hidden.includes(data.labels[n].value)));
  const [x, y, z] = state.cursor.map((value) => value.toFixed(1));
  byId("readout").textContent = `${regionAt(state.cursor)?.name ?? "Background"}   \u00b7   LPS ${x}, ${y}, ${z} mm`;
  const teeth = all("[data-tooth]");
  const chosen = teeth.find(({ dataset }) => Number(dataset.tooth) === state.tooth);
  for (const tooth of teeth) tooth.ariaCurrent = String(tooth === chosen);
  if (teeth.length) byId("tooth").textContent = chosen?.title ?? "";
}
