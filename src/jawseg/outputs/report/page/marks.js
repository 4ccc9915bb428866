// What the views draw over their pictures. Places are CSS pixels.

import { clamp, distance, minus, moved, unit } from "./geometry.js";
import { data, state } from "./state.js";

const INK = "#14110a";
const PIN_RADIUS = 8;
/** A pin's badge stands this far from its place, so that it does not cover what it points to. */
const PIN_REACH = 24;
/** Captions, letters and buttons take this much of a panel's edge. */
const PIN_MARGIN = 38;

export const rgb = (colour) => `rgb(${colour})`;

/** Strokes the current path over a dark edge, so that it shows on bone and on air. */
export function strokeWithEdge(context, strokeStyle, lineWidth) {
  Object.assign(context, { strokeStyle: "#000a", lineWidth: lineWidth + 1.75 }).stroke();
  Object.assign(context, { strokeStyle, lineWidth }).stroke();
}

export function paintCrosshair(context, [x, y], length) {
  if (!state.crosshair) return;
  context.beginPath();
  for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
    context.moveTo(x + 9 * dx, y + 7 * dy);
    context.lineTo(x + length * dx, y + length * dy);
  }
  strokeWithEdge(context, "#fff", 1.25);
}

export function paintScaleBar(context, [right, bottom], mmPerPixel) {
  const length = 10 / mmPerPixel;
  context.beginPath();
  context.moveTo(right - length, bottom);
  context.lineTo(right, bottom);
  strokeWithEdge(context, "#cdd3de", 1.5);
  paintText(context, "10 mm", [right - 15, bottom - 9], "#cdd3de", "10px");
}

/** `places` pairs FDI numbers with where they go. One that would cover another moves up or down. */
export function paintToothNumbers(context, places, size = 10) {
  const taken = [];
  for (const [number, [x, y]] of places.toSorted(([, a], [, b]) => a[0] - b[0])) {
    const { inDoubt } = data.teeth.find((tooth) => tooth.number === number);
    const width = size * (inDoubt ? 2.1 : 1.55);
    const isFree = (dy) => taken.every((other) => Math.abs(other.x - x) > (other.width + width) / 2 || Math.abs(other.y - y - dy) > 0.95 * size);
    const dy = [0, 0.6, -0.6, 1.2, -1.2].map((lines) => lines * size).find(isFree) ?? 0;
    taken.push({ x, y: y + dy, width });
    paintText(context, inDoubt ? `${number}?` : number, [x, y + dy], inDoubt ? rgb(data.doubtColour) : "#fff", `700 ${size}px`);
  }
}

function paintText(context, text, place, fillStyle, font) {
  Object.assign(context, { font: `${font} system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" });
  Object.assign(context, { strokeStyle: "#000c", lineWidth: 3, lineJoin: "round" }).strokeText(text, ...place);
  Object.assign(context, { fillStyle }).fillText(text, ...place);
}

/** Gives each pin, which is `at` a place in the panel, a `badge` that covers no other pin. */
export function spreadPins(pins, size) {
  const [spread, middle] = [[], size.map((length) => length / 2)];
  const isInside = (place) => place.every((value, n) => value >= 0 && value <= size[n]);
  for (const pin of pins.filter(({ at }) => isInside(at))) {
    const [dx, dy] = minus(pin.at, middle);
    const spots = Array.from({ length: 36 }, (_, n) => {
      const angle = Math.atan2(dy, dx) + (n % 2 ? 1 : -1) * Math.ceil(n / 2) * 0.7;
      const spot = moved(pin.at, [Math.cos(angle), Math.sin(angle)], PIN_REACH * (1 + 0.8 * Math.floor(n / 9)));
      return spot.map((value, axis) => clamp(value, PIN_MARGIN, size[axis] - PIN_MARGIN));
    });
    const isFree = (spot) => spread.every(({ badge }) => distance(badge, spot) > 2.3 * PIN_RADIUS) && pins.every(({ at }) => distance(at, spot) > 1.5 * PIN_RADIUS);
    spread.push({ ...pin, badge: spots.find(isFree) ?? spots[0] });
  }
  return spread;
}

export const pinAt = (pins, place) => pins.find(({ badge }) => distance(badge, place) < 1.5 * PIN_RADIUS);

/** A pin whose place lies behind something is hollow, and has a dotted line. */
export function paintPin(context, { number, at, badge, isCovered }) {
  const colour = rgb(data.doubtColour);
  context.save();
  context.globalAlpha = isCovered ? 0.7 : 1;
  context.beginPath();
  context.moveTo(...at);
  context.lineTo(...moved(badge, unit(minus(at, badge)), PIN_RADIUS));
  context.setLineDash(isCovered ? [2, 3] : []);
  strokeWithEdge(context, colour, 1.25);
  context.setLineDash([]);
  for (const [place, radius] of isCovered ? [[badge, PIN_RADIUS]] : [[at, 2.5], [badge, PIN_RADIUS]]) {
    context.beginPath();
    context.arc(...place, radius, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: isCovered ? INK : colour, strokeStyle: isCovered ? colour : INK, lineWidth: 1 }).fill();
    context.stroke();
  }
  Object.assign(context, { font: "bold 11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  Object.assign(context, { fillStyle: isCovered ? colour : INK }).fillText(number, badge[0], badge[1] + 0.5);
  context.restore();
}
