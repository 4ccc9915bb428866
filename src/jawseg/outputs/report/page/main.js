// Builds the views and connects the controls to them.

const all = (selector) => [...document.querySelectorAll(selector)];
const TOGGLES = ["outlines", "fill", "crosshair"];
const boxes = all("#labels input");

/** Keeps the controls and the read-out in step with the state. */
const controls = {
  draw() {
    const [air, metal] = volume.greyRange;
    const inScan = (value) => Number(((value * (metal - air)) / 255).toPrecision(3));
    const texts = { window: inScan(state.window), level: inScan(state.level + (255 * air) / (metal - air)), zoom: `${state.zoom.toFixed(1)}\u00d7` };
    for (const [name, text] of Object.entries(texts)) {
      byId(name).value = state[name];
      byId(name).nextElementSibling.textContent = text;
    }
    for (const name of TOGGLES) byId(name).ariaPressed = String(state[name]);
    boxes.forEach((box, n) => (box.checked = !box.disabled && isShown(data.labels[n])));
    const [x, y, z] = state.cursor.map((value) => value.toFixed(1));
    byId("readout").textContent = `${labelAt(state.cursor)?.name ?? "Background"}   \u00b7   LPS ${x}, ${y}, ${z} mm`;
  },
};

boxes.forEach((box) => {
  box.style.accentColor = box.dataset.colour;
  box.onchange = () => update({ hidden: data.labels.filter((_, n) => !boxes[n].checked).map(({ value }) => value) });
});
for (const name of ["window", "level"]) byId(name).oninput = ({ target }) => update({ [name]: target.valueAsNumber });
for (const name of TOGGLES) byId(name).onclick = () => update({ [name]: !state[name] });
byId("zoom").oninput = ({ target }) => goTo(state.cursor, target.valueAsNumber);
byId("reset").onclick = () => {
  for (const view of views) view.reset?.();
  update(initialState());
};
for (const button of all("[data-place]")) {
  button.onclick = () => {
    for (const other of all(".finding")) other.ariaCurrent = String(other === button);
    for (const view of views) view.enlarge?.(false);
    update({ crosshair: true });
    goTo(JSON.parse(button.dataset.place), button.matches(".finding") ? Math.max(state.zoom, 2.5) : state.zoom);
    byId("planes").scrollIntoView({ block: "nearest" });
  };
}
document.onkeydown = ({ key, ctrlKey, metaKey }) => {
  if (key === "Escape") for (const view of views) view.enlarge?.(false);
  if (key.toLowerCase() === "o" && !ctrlKey && !metaKey) byId("outlines").click();
};

const surfaces = await Promise.all(
  data.labels.filter(({ surface }) => surface).map(async (label) => ({ label, ...(await unpackSurface(label.surface)) })),
);
const pins = all(".finding").map(({ dataset }, n) => ({ number: n + 1, place: JSON.parse(dataset.place ?? "null") }));
new Scene(surfaces, pins.filter(({ place }) => place));
if (data.panorama) new Panorama(data.panorama);
for (const plane of Object.keys(PLANES)) new PlaneView(plane);
for (const closeUp of data.closeUps) new CloseUp(closeUp);
views.push(controls);
byId("status").remove();
update();
