// The panel that every view has, and the flat sections: three planes and the close-ups.

const MARK_COLOUR = "#f5b942";

function addElement(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** Subclasses give `paint`, `depends` (what a picture depends on), `pointAt`, and what they do on input. */
class View {
  constructor(parent, title, id) {
    this.panel = byId(parent).appendChild(byId("panel").content.firstElementChild.cloneNode(true));
    if (id) this.panel.id = id;
    this.canvas = this.panel.querySelector("canvas");
    this.canvas.ariaLabel = this.panel.querySelector("b").textContent = title;
    this.caption = this.panel.querySelector("figcaption span");
    this.panel.querySelector(".enlarge").onclick = () => this.enlarge(!this.panel.classList.contains("enlarged"));
    this.listen();
    new ResizeObserver(() => update()).observe(this.panel);
    views.push(this);
  }

  enlarge(on) {
    this.panel.querySelector(".enlarge").ariaPressed = String(this.panel.classList.toggle("enlarged", on));
  }

  listen() {
    const canvas = this.canvas;
    let last, travelled, wheeled = 0;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      [last, travelled] = [event, 0];
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
      [last, travelled] = [event, travelled + Math.hypot(dx, dy)];
      if (event.buttons & 2) update({ window: state.window + dx / 2, level: state.level + dy / 2 });
      else if (event.shiftKey || event.buttons & 4) this.pan(dx, dy);
      else this.drag(event, dx, dy);
    };
    canvas.onclick = (event) => travelled < 4 && this.pick(event);
    canvas.onwheel = (event) => {
      event.preventDefault();
      // A notch of a wheel is one step; a touchpad's many small events add up to one.
      wheeled += event.deltaMode ? event.deltaY * 40 : event.deltaY;
      if (Math.abs(wheeled) < (event.ctrlKey ? 8 : 30)) return;
      this[event.ctrlKey ? "magnify" : "step"](-Math.sign(wheeled));
      wheeled = 0;
    };
    canvas.onkeydown = (event) => {
      const steps = { ArrowUp: 1, ArrowDown: -1, PageUp: 10, PageDown: -10 }[event.key];
      if (!steps) return;
      event.preventDefault();
      this.step(steps);
    };
  }

  pick({ offsetX, offsetY }) {
    const point = this.pointAt(offsetX, offsetY);
    if (point) goTo(point);
  }

  drag(event) {
    this.pick(event);
  }

  pan() {}
  step() {}
  magnify() {}
  reset() {}

  /** Names the side of the patient that lies towards the left and right edge, and the top one if `up` is given. */
  markSides(right, up) {
    for (const [edge, direction] of Object.entries({ left: scaled(right, -1), right, top: up })) {
      if (direction) addElement(this.panel, "span", { className: `side ${edge}`, textContent: sideLetter(direction) });
    }
  }

  draw() {
    [this.width, this.height] = [this.panel.clientWidth, this.panel.clientHeight];
    const key = JSON.stringify([this.width, this.height, devicePixelRatio, this.depends()]);
    if (key === this.drawn || !this.width || !this.height) return;
    this.drawn = key;
    this.canvas.width = Math.round(this.width * devicePixelRatio);
    this.canvas.height = Math.round(this.height * devicePixelRatio);
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.paint(context);
  }

  /** The section made by `cut`, kept for as long as `inputs` stay the same. */
  sectionFor(inputs, cut) {
    const key = JSON.stringify(inputs);
    if (key !== this.cutFrom) [this.cutFrom, this.section] = [key, cut()];
    return this.section;
  }
}

function paintCrosshair(context, [x, y], length) {
  if (!state.crosshair) return;
  context.beginPath();
  for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
    context.moveTo(x + 6 * dx, y + 6 * dy);
    context.lineTo(x + length * dx, y + length * dy);
  }
  Object.assign(context, { strokeStyle: "#000a", lineWidth: 3 }).stroke();
  Object.assign(context, { strokeStyle: MARK_COLOUR, lineWidth: 1.25 }).stroke();
}

/** Subclasses give `centre`, the point in the middle of the panel, and `mmPerPixel`. */
class FlatView extends View {
  constructor(parent, title, plane, id) {
    super(parent, title, id);
    Object.assign(this, PLANES[plane]);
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
    paintSection(context, this.sectionFor(inputs, () => cutPlane(...inputs)), scale);
  }
}

class PlaneView extends FlatView {
  constructor(plane) {
    super("planes", plane[0].toUpperCase() + plane.slice(1), plane, plane);
    this.markSides(this.right, scaled(this.down, -1));
    const max = Math.round(volume.size[this.axis] / volume.spacing[this.axis]);
    this.slider = addElement(this.panel, "input", { type: "range", min: 0, max, ariaLabel: `${plane} slice` });
    this.slider.oninput = () => this.step(this.slider.valueAsNumber - this.slice);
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
  pick({ offsetX, offsetY }) {
    update({ cursor: this.pointAt(offsetX, offsetY), centre: this.centre });
  }

  pan(dx, dy) {
    update({ centre: this.pointAt(this.width / 2 - dx, this.height / 2 - dy) });
  }

  step(steps) {
    update({ cursor: state.cursor.with(this.axis, state.cursor[this.axis] + steps * volume.spacing[this.axis]) });
  }

  magnify(steps) {
    goTo(state.cursor, state.zoom * 1.15 ** steps);
  }

  paint(context) {
    super.paint(context);
    const offset = scaled(minus(state.cursor, this.centre), 1 / this.mmPerPixel);
    paintCrosshair(context, [this.width / 2 + dot(offset, this.right), this.height / 2 + dot(offset, this.down)], 18);
    const bar = 10 / this.mmPerPixel;
    Object.assign(context, { fillStyle: "#b4bccb", font: "10px system-ui, sans-serif", textAlign: "right" });
    context.fillRect(this.width - 12 - bar, this.height - 24, bar, 1.5);
    context.fillText("10 mm", this.width - 12, this.height - 28);
    this.slider.value = this.slice;
    this.caption.textContent = `${this.slice + 1} / ${Number(this.slider.max) + 1}`;
  }
}

class CloseUp extends FlatView {
  constructor({ title, plane, centre, field }) {
    super("close-ups", title, plane);
    this.markSides(this.right);
    this.caption.textContent = plane;
    this.home = { centre: onVoxel(centre), field };
    this.reset();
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

  magnify(steps) {
    this.change({ field: clamp(this.field / 1.15 ** steps, 10, 150) });
  }
}
