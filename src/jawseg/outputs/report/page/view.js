// The panel that every view has.

import { scaled, sideLetter } from "./geometry.js";
import { listen } from "./input.js";
import { goTo, update, views } from "./state.js";

const PANEL = `<canvas tabindex="0"></canvas><figcaption><b></b><span></span></figcaption>
<button class="enlarge" title="Enlarge" aria-label="Enlarge" aria-pressed="false"><svg viewBox="0 0 16 16">
<path d="M9.5 2.5h4v4M13.5 2.5l-4.5 4.5M6.5 13.5h-4v-4M2.5 13.5l4.5-4.5"/><path d="M3 3l10 10M13 3l-10 10"/></svg></button>`;
const SWIPE_PIXELS_A_SLICE = 8;

export function addElement(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** Lets one view, or none, cover the others, which the keyboard then cannot reach. */
export function enlarge(chosen) {
  for (const { panel } of views.filter((view) => view.panel)) {
    const isOn = panel.classList.toggle("enlarged", panel === chosen?.panel);
    panel.querySelector(".enlarge").ariaPressed = String(isOn);
  }
  // On a small screen it covers the whole page.
  const covers = chosen && (getComputedStyle(chosen.panel).position === "fixed" ? document.body : chosen.panel.offsetParent);
  for (const element of document.querySelectorAll("[inert]")) element.inert = false;
  for (let inner = chosen?.panel; inner && inner !== covers; inner = inner.parentElement) {
    for (const other of inner.parentElement.children) other.inert = other !== inner;
  }
}

/**
 * Subclasses give `paint`, `depends` (what a picture depends on), `pointAt`, and what input.js calls: `pan`,
 * `magnify`, `nudge` for an arrow key, and `step` if they have slices.
 */
export class View {
  constructor(parent, title, id) {
    this.panel = addElement(parent, "figure", { innerHTML: PANEL, ...(id && { id }) });
    this.canvas = this.panel.querySelector("canvas");
    this.canvas.ariaLabel = this.panel.querySelector("b").textContent = title;
    this.caption = this.panel.querySelector("figcaption span");
    this.panel.querySelector(".enlarge").onclick = () => enlarge(this.panel.matches(".enlarged") ? null : this);
    this.swiped = 0;
    listen(this);
    new ResizeObserver(() => update()).observe(this.panel);
    views.push(this);
  }

  pick(x, y) {
    const point = this.pointAt(x, y);
    if (point) goTo(point);
  }

  drag(place) {
    this.pick(...place);
  }

  /** One finger, sideways. */
  swipe(dx) {
    this.swiped += dx;
    const steps = Math.trunc(this.swiped / SWIPE_PIXELS_A_SLICE);
    this.swiped -= steps * SWIPE_PIXELS_A_SLICE;
    if (steps) this.step(steps);
  }

  /** By wheel or key, where `magnify` is by fingers and keeps the middle of the panel in place. */
  zoom(factor) {
    this.magnify(factor);
  }

  reset() {}

  /** Names the side of the patient that lies towards the left and right edge, and the top one if `up` is given. */
  markSides(right, up) {
    for (const [edge, direction] of Object.entries({ left: scaled(right, -1), right, top: up })) {
      if (direction) addElement(this.panel, "span", { className: `side ${edge}`, textContent: sideLetter(direction) });
    }
  }

  draw() {
    [this.width, this.height] = [this.panel.clientWidth, this.panel.clientHeight];
    // A style sheet for paper asks for more than the screen has.
    const density = Math.max(devicePixelRatio, Number(getComputedStyle(this.panel).getPropertyValue("--density")));
    const key = JSON.stringify([this.width, this.height, density, this.depends()]);
    if (key === this.drawn || !this.width || !this.height) return;
    this.drawn = key;
    this.canvas.width = Math.round(this.width * density);
    this.canvas.height = Math.round(this.height * density);
    const context = this.canvas.getContext("2d");
    context.scale(density, density);
    this.paint(context);
  }

  /** The section made by `cut`, kept for as long as `inputs` stay the same. */
  sectionFor(inputs, cut) {
    const key = JSON.stringify(inputs);
    if (key !== this.cutFrom) [this.cutFrom, this.section] = [key, cut()];
    return this.section;
  }
}
