// Mouse, fingers and keys on a view, as calls of its methods.

import { distance, minus, moved, scaled } from "./geometry.js";
import { state, update } from "./state.js";

/** A press that has moved further than this is no click. */
const CLICK_PIXELS = { mouse: 4, touch: 10 };
const ZOOM_STEP = 1.15;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function listen(view) {
  listenToPointers(view);
  listenToWheel(view);
  listenToKeys(view);
}

/** The style sheet leaves an upward or downward swipe to the browser, which then cancels the pointer and scrolls. */
function listenToPointers(view) {
  const canvas = view.canvas;
  const pressed = new Map();
  let travelled;
  const placeOf = ({ offsetX, offsetY }) => [offsetX, offsetY];
  const isClick = ({ pointerType }) => travelled < (CLICK_PIXELS[pointerType] ?? CLICK_PIXELS.touch);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, placeOf(event));
    travelled = pressed.size > 1 ? Infinity : 0;
  };
  canvas.onpointercancel = ({ pointerId }) => pressed.delete(pointerId);
  canvas.onpointerup = (event) => {
    if (pressed.delete(event.pointerId) && event.button === 0 && isClick(event)) view.pick(...placeOf(event));
  };
  canvas.onpointermove = (event) => {
    if (!pressed.has(event.pointerId)) return;
    const [from, to] = [pressed.get(event.pointerId), placeOf(event)];
    const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
    const [dx, dy] = minus(to, from);
    pressed.set(event.pointerId, to);
    travelled += Math.hypot(dx, dy);
    if (other) pinch(view, from, to, other);
    else if (event.pointerType !== "mouse") isClick(event) || view.swipe(dx, dy);
    else if (event.buttons & 2) update({ window: state.window + dx / 2, level: state.level + dy / 2 });
    else if (event.shiftKey || event.buttons & 4) view.pan(dx, dy);
    else view.drag(to, dx, dy);
  };
}

/** One finger has moved while the other stayed. What lay between them stays between them. */
function pinch(view, from, to, other) {
  const fromMiddle = (finger) => minus(scaled(moved(finger, other, 1), 0.5), [view.width / 2, view.height / 2]);
  const factor = Math.max(distance(to, other), 1) / Math.max(distance(from, other), 1);
  view.pan(...minus(scaled(fromMiddle(to), 1 / factor), fromMiddle(from)));
  view.magnify(factor);
}

function listenToWheel(view) {
  let wheeled = 0;
  view.canvas.onwheel = (event) => {
    event.preventDefault();
    // A notch of a wheel is one step; a touchpad's many small events add up to one.
    wheeled += event.deltaMode ? event.deltaY * 40 : event.deltaY;
    if (Math.abs(wheeled) < (event.ctrlKey ? 8 : 30)) return;
    const steps = -Math.sign(wheeled);
    if (event.ctrlKey || !view.step) view.zoom(ZOOM_STEP ** steps);
    else view.step(steps);
    wheeled = 0;
  };
}

function listenToKeys(view) {
  view.canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = ARROWS[event.key];
    const zooms = { "+": 1, "=": 1, "-": -1 }[event.key];
    const steps = { ArrowUp: 1, ArrowDown: -1, PageUp: 10, PageDown: -10 }[event.key];
    if (zooms) view.zoom(ZOOM_STEP ** zooms);
    else if (steps && view.step && !event.shiftKey) view.step(steps);
    else if (arrow) view.nudge(...arrow);
    else return;
    event.preventDefault();
  };
}
