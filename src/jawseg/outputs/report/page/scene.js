// The surfaces in 3D, in parallel projection.

import { boxAround, cheapest, clamp, distance, minus, moved, sideLetter, turned } from "./geometry.js";
import { paintCrosshair, paintPin, pinAt, spreadPins } from "./marks.js";
import { Renderer } from "./renderer.js";
import { data, isShown, onVoxel, regionAt, regions, state, update, volume } from "./state.js";
import { labelSurface, sleeve } from "./surfaces.js";
import { View, addElement } from "./view.js";

/** Yaw and pitch, in degrees. */
const STANDPOINTS = { Right: [-90, 0], Front: [0, 0], Left: [90, 0], Above: [0, 90], Below: [0, -90] };
/** A canal, or the chosen tooth, shows through this much bone. So the far side of the jaw does not. */
const SEE_THROUGH_MM = 14;
/** What lies this close in front of a place is the thing that is meant, and does not cover it. */
const OWN_DEPTH_MM = 7;
const NUDGE_DEGREES = 10;

/** The directions to the right of the screen, to its top and to the viewer: right-handed, so never mirrored. */
function axesFrom(standpoint) {
  const [yaw, pitch] = [standpoint.yaw, standpoint.pitch].map((degrees) => (degrees * Math.PI) / 180);
  const level = [Math.sin(yaw), -Math.cos(yaw), 0];
  return [
    [Math.cos(yaw), Math.sin(yaw), 0],
    moved([0, 0, Math.cos(pitch)], level, -Math.sin(pitch)),
    moved([0, 0, Math.sin(pitch)], level, Math.cos(pitch)),
  ];
}

export class Scene extends View {
  /** `meshes` pairs labels with their meshes. `pins` are the findings: each a `number`, a `place` and an `onPick`. */
  constructor(parent, meshes, pins) {
    super(parent, "3D", "scene");
    const sleeves = data.stretches.filter(({ estimated }) => estimated).map((one) => sleeve(regions[one.of].label, one));
    Object.assign(this, { pins, pinsShown: [], surfaces: [...sleeves, ...meshes.map((pair) => labelSurface(...pair))] });
    this.box = meshes.length ? boxAround(meshes.flatMap(([, { low, high }]) => [low, high])) : volume;
    this.reach = Math.hypot(...this.box.size) + SEE_THROUGH_MM;
    this.reset();
    this.renderer = new Renderer(() => {
      this.drawn = null;
      update();
    });
    if (!this.renderer.gl) {
      addElement(this.panel, "p", { textContent: "The 3D view needs WebGL 2, which is turned off in this browser." });
      this.canvas.hidden = true;
      return;
    }
    this.letters = [0, 1, 2].flatMap((axis) => [-1, 1].map((sign) => {
      const direction = [0, 0, 0].with(axis, sign);
      return [direction, addElement(this.panel, "span", { className: "side", textContent: sideLetter(direction) })];
    }));
    const bar = addElement(this.panel, "nav");
    for (const [name, [yaw, pitch]] of Object.entries(STANDPOINTS)) {
      addElement(bar, "button", { className: "chip", textContent: name, onclick: () => this.look({ yaw, pitch, faded: [] }) });
    }
  }

  /** `faded` are the values of the labels that are made faint, since they cover what is being shown. */
  look(changes) {
    this.camera = { ...this.camera, ...changes };
    update();
  }

  reset() {
    this.look({ yaw: -25, pitch: 5, zoom: 1, centre: this.box.centre, faded: [] });
  }

  /** Turns a place of this label to the viewer, from as near its own side of the head as leaves it uncovered. */
  present(place, label) {
    const [x, y] = minus(place, data.middle ?? this.box.centre);
    const outwards = (Math.atan2(x, -y) * 180) / Math.PI;
    const turns = [0, -30, 30, -60, 60].flatMap((turn) => [5, -30, 40].map((pitch) => ({ turn, yaw: outwards + turn, pitch })));
    const cover = (standpoint) => this.covering(place, axesFrom(standpoint)[2], []);
    const { yaw, pitch } = turns[cheapest(turns, (one) => cover(one).length + (Math.abs(one.turn) + Math.abs(one.pitch)) / 4)];
    const faded = [...new Set(cover({ yaw, pitch }).filter((other) => other !== label).map(({ value }) => value))];
    this.look({ yaw, pitch, faded, centre: place, zoom: Math.max(this.camera.zoom, 1.5) });
  }

  /** The label at each millimetre between a place and the viewer. */
  covering(place, toViewer, faded) {
    const labels = [];
    for (let depth = OWN_DEPTH_MM; depth < this.reach; depth++) {
      const region = regionAt(moved(place, toViewer, depth));
      if (isShown(region) && !faded.includes(region.label.value)) labels.push(region.label);
    }
    return labels;
  }

  get axes() {
    return axesFrom(this.camera);
  }

  get mmPerPixel() {
    const [x, y, z] = this.box.size;
    return Math.max((1.25 * Math.max(x, y, 1)) / this.width, (1.4 * z) / this.height) / this.camera.zoom;
  }

  /** The point under a pixel, as deep as the centre. */
  behind(x, y) {
    const [right, up] = this.axes;
    const across = moved(this.camera.centre, right, (x - this.width / 2) * this.mmPerPixel);
    return moved(across, up, (this.height / 2 - y) * this.mmPerPixel);
  }

  onScreen(point) {
    const [x, y] = turned(this.axes, minus(point, this.camera.centre));
    return [this.width / 2 + x / this.mmPerPixel, this.height / 2 - y / this.mmPerPixel];
  }

  pointAt(x, y) {
    const [start, toViewer] = [this.behind(x, y), this.axes[2]];
    for (let depth = this.reach; depth > -this.reach; depth -= Math.min(...volume.spacing) / 2) {
      const exact = moved(start, toViewer, depth);
      const [point, region] = [onVoxel(exact), regionAt(onVoxel(exact))];
      const isSolid = isShown(region) && !this.camera.faded.includes(region.label.value);
      if (isSolid && distance(point, exact) < Math.hypot(...volume.spacing)) return point;
    }
    return null;
  }

  pick(x, y) {
    const pin = pinAt(this.pinsShown, [x, y]);
    if (pin) pin.onPick();
    else super.pick(x, y);
  }

  drag(place, dx, dy) {
    this.swipe(dx, dy);
  }

  swipe(dx, dy) {
    this.look({ yaw: this.camera.yaw - dx / 2, pitch: clamp(this.camera.pitch + dy / 2, -90, 90) });
  }

  nudge(dx, dy) {
    this.swipe(2 * NUDGE_DEGREES * dx, 2 * NUDGE_DEGREES * dy);
  }

  pan(dx, dy) {
    this.look({ centre: this.behind(this.width / 2 - dx, this.height / 2 - dy) });
  }

  magnify(factor) {
    this.look({ zoom: clamp(this.camera.zoom * factor, 0.5, 20) });
  }

  depends() {
    return [this.camera, state.hidden, state.cursor, state.crosshair, state.tooth];
  }

  paint(context) {
    if (!this.renderer.gl) return;
    const { width, height, mmPerPixel, axes, camera } = this;
    const scale = [2 / (width * mmPerPixel), 2 / (height * mmPerPixel), -0.5 / this.reach];
    const setting = { axes, centre: camera.centre, scale, chosen: state.tooth };
    context.drawImage(this.renderer.render([this.canvas.width, this.canvas.height], setting, this.passes()), 0, 0, width, height);
    this.placeLetters();
    paintCrosshair(context, this.onScreen(state.cursor), 16);
    const pins = (state.crosshair ? this.pins : []).map((pin) => {
      return { ...pin, at: this.onScreen(pin.place), isCovered: this.covering(pin.place, axes[2], camera.faded).length > 0 };
    });
    this.pinsShown = spreadPins(pins, [width, height]);
    for (const pin of this.pinsShown) paintPin(context, pin);
  }

  /** What is solid, then what shows through it, then what is faint. */
  passes() {
    const largest = Math.max(...data.labels.map(({ ml }) => ml));
    const shown = this.surfaces.filter(isShown).map((surface) => ({
      surface,
      striped: surface.striped,
      colour: surface.striped ? data.doubtColour : surface.label.colour,
      // Where two surfaces coincide, as a tooth's and its jaw's do, the smaller label's is seen.
      lift: Math.min(0.12 * Math.log(largest / surface.label.ml), 0.4),
    }));
    const isFaded = ({ surface }) => this.camera.faded.includes(surface.label.value);
    const through = (role, look) => shown.filter(({ surface }) => surface.label.role === role).map((pass) => ({ ...pass, ...look, lift: SEE_THROUGH_MM }));
    return [
      ...shown.filter((pass) => !isFaded(pass)),
      ...(state.tooth ? through("teeth", { opacity: 0.55, onlyChosen: true }) : []),
      ...through("canal", { opacity: 0.8 }),
      ...shown.filter(isFaded).map((pass) => ({ ...pass, opacity: 0.15 })),
    ];
  }

  placeLetters() {
    for (const [direction, letter] of this.letters) {
      const [x, y] = turned(this.axes, direction);
      const out = Math.max(Math.abs(x), Math.abs(y));
      // Only the axis nearest to each edge is named there, and the bottom edge is the buttons'.
      letter.hidden = out < 0.71 || y === -out;
      letter.style.left = `${this.width / 2 + (x / out) * (this.width / 2 - 14)}px`;
      letter.style.top = `${this.height / 2 - (y / out) * (this.height / 2 - 14)}px`;
    }
  }
}
