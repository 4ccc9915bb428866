// The flat sections: three planes and the close-ups.

import { PLANES, clamp, dot, minus, moved, scaled } from "./geometry.js";
import { paintCrosshair, paintScaleBar, paintToothNumbers } from "./marks.js";
import { cutPlane, paintSection, toothPlaces } from "./sections.js";
import { goTo, onVoxel, state, update, volume } from "./state.js";
import { View, addElement } from "./view.js";

/** A close-up's slider goes this far to either side. */
const CLOSE_UP_REACH_MM = 15;
const NUDGE_PIXELS = 12;

/** Subclasses give `centre`, the point in the middle of the panel, `mmPerPixel`, and the `slice` that is shown. */
class FlatView extends View {
  constructor(parent, title, plane, id) {
    super(parent, title, id);
    Object.assign(this, PLANES[plane]);
  }

  addSlider(ariaLabel, min, max) {
    this.slider = addElement(this.panel, "input", { type: "range", min, max, ariaLabel });
    this.slider.oninput = () => this.step(this.slider.valueAsNumber - this.slice);
  }

  pointAt(x, y) {
    const across = moved(this.centre, this.right, (x - this.width / 2) * this.mmPerPixel);
    return moved(across, this.down, (y - this.height / 2) * this.mmPerPixel);
  }

  paint(context) {
    const { width, height, mmPerPixel } = this;
    const scale = Math.max(Math.min(...volume.spacing) / 2 / mmPerPixel, 1);
    const [across, down] = [this.right, this.down].map((direction) => scaled(direction, scale * mmPerPixel));
    const inputs = [Math.ceil(width / scale), Math.ceil(height / scale), this.pointAt(scale / 2, scale / 2), across, down];
    const section = this.sectionFor(inputs, () => cutPlane(...inputs));
    paintSection(context, section, scale);
    if (state.outlines) paintToothNumbers(context, toothPlaces(section, scale));
    this.slider.value = this.slice;
  }
}

export class PlaneView extends FlatView {
  constructor(parent, plane) {
    super(parent, plane[0].toUpperCase() + plane.slice(1), plane, plane);
    this.markSides(this.right, scaled(this.down, -1));
    this.addSlider(`${plane} slice`, 0, Math.round(volume.size[this.axis] / volume.spacing[this.axis]));
  }

  get slice() {
    return Math.round((state.cursor[this.axis] - volume.low[this.axis]) / volume.spacing[this.axis]);
  }

  get centre() {
    return state.centre.with(this.axis, state.cursor[this.axis]);
  }

  get mmPerPixel() {
    const extent = (direction) => Math.abs(dot(moved(volume.size, volume.spacing, 1), direction));
    return Math.max(extent(this.right) / this.width, extent(this.down) / this.height) / state.zoom;
  }

  depends() {
    return state;
  }

  /** The other two planes centre on the point; this one stays still under the pointer. */
  pick(x, y) {
    goTo(this.pointAt(x, y), { centre: this.centre });
  }

  pan(dx, dy) {
    update({ centre: this.pointAt(this.width / 2 - dx, this.height / 2 - dy) });
  }

  step(steps) {
    update({ cursor: state.cursor.with(this.axis, state.cursor[this.axis] + steps * volume.spacing[this.axis]) });
  }

  nudge(dx, dy) {
    const direction = moved(scaled(this.right, dx), this.down, dy);
    goTo(state.cursor.map((value, n) => value + direction[n] * volume.spacing[n]));
  }

  magnify(factor) {
    update({ zoom: state.zoom * factor });
  }

  zoom(factor) {
    update({ zoom: state.zoom * factor, centre: state.cursor });
  }

  paint(context) {
    super.paint(context);
    const offset = scaled(minus(state.cursor, this.centre), 1 / this.mmPerPixel);
    paintCrosshair(context, [this.width / 2 + dot(offset, this.right), this.height / 2 + dot(offset, this.down)], 18);
    paintScaleBar(context, [this.width - 12, this.height - 26], this.mmPerPixel);
    this.caption.textContent = `${this.slice + 1} / ${Number(this.slider.max) + 1}`;
  }
}

export class CloseUp extends FlatView {
  constructor(parent, { title, plane, centre, field }) {
    super(parent, title, plane);
    this.markSides(this.right);
    const reach = Math.ceil(CLOSE_UP_REACH_MM / volume.spacing[this.axis]);
    this.addSlider(`${title}, ${plane} slice`, -reach, reach);
    this.plane = plane;
    this.home = { centre: onVoxel(centre), field };
    this.reset();
  }

  get slice() {
    return Math.round((this.centre[this.axis] - this.home.centre[this.axis]) / volume.spacing[this.axis]);
  }

  get mmPerPixel() {
    return this.field / Math.min(this.width, this.height);
  }

  depends() {
    return [this.centre, this.field, { ...state, cursor: null, centre: null, zoom: null }];
  }

  change(changes) {
    Object.assign(this, changes);
    update();
  }

  reset() {
    this.change(this.home);
  }

  pan(dx, dy) {
    this.change({ centre: this.pointAt(this.width / 2 - dx, this.height / 2 - dy) });
  }

  step(steps) {
    const depth = this.centre[this.axis] + steps * volume.spacing[this.axis];
    this.change({ centre: onVoxel(this.centre.with(this.axis, depth)) });
  }

  nudge(dx, dy) {
    this.pan(-dx * NUDGE_PIXELS, -dy * NUDGE_PIXELS);
  }

  magnify(factor) {
    this.change({ field: clamp(this.field / factor, 10, 150) });
  }

  paint(context) {
    super.paint(context);
    const offset = this.slice * volume.spacing[this.axis];
    this.caption.textContent = offset ? `${this.plane}, ${offset > 0 ? "+" : "\u2212"}${Math.abs(offset).toFixed(1)} mm` : this.plane;
  }
}
