// The jaws unrolled along the dental arch: each pixel looks through a slab at right angles to it.

import { cheapest, clamp, distance, mapped, minus, moved, scaled, turned, unit } from "./geometry.js";
import { paintCrosshair, paintToothNumbers, rgb, strokeWithEdge } from "./marks.js";
import { emptySection, paintSection } from "./sections.js";
import { data, goTo, isShown, regions, state, update, volume, voxelAt } from "./state.js";
import { View } from "./view.js";

const SLAB_MM = 20;
const NUDGE_MM = 1;
/** A number this high fits on most teeth. */
const NUMBER_MM = 4;

export class Panorama extends View {
  /** `trough` says how far the slab stands off the arch, so that it follows the bone at every height. */
  constructor(parent, { arch, step, top, bottom, trough }) {
    super(parent, "Panoramic", "panorama");
    Object.assign(this, { arch, trough, pixelMm: step, top, rows: Math.ceil((top - bottom) / step) });
    this.normals = arch.map((_, column) => {
      const [dx, dy] = minus(arch[Math.min(column + 1, arch.length - 1)], arch[Math.max(column - 1, 0)]);
      return unit([-dy, dx, 0]);
    });
    this.markSides([...minus(arch.at(-1), arch[0]), 0]);
    this.caption.textContent = `${SLAB_MM} mm slab`;
    this.teeth = data.teeth.map((tooth) => ({ ...tooth, pixel: this.pixelOf(tooth.centre) }));
    this.stretches = data.stretches.map((stretch) => ({ ...stretch, pixels: stretch.points.map((point) => this.pixelOf(point)) }));
    this.reset();
  }

  depends() {
    return [this.frame, { ...state, centre: null, zoom: null }];
  }

  /** The middle of the slab at a pixel. */
  inSlab(column, row) {
    const { offsets, every } = this.trough;
    const [x, y] = [column / every, clamp(row, 0, this.rows) / every];
    const [left, upper] = [Math.floor(x), Math.floor(y)];
    const across = (line) => line[left] + (x - left) * (line[left + 1] - line[left]);
    const offset = across(offsets[upper]) + (y - upper) * (across(offsets[upper + 1]) - across(offsets[upper]));
    return moved([...this.arch[column], this.top - row * this.pixelMm], this.normals[column], offset);
  }

  pixelOf(point) {
    return [cheapest(this.arch, (place) => distance(place, point)), (this.top - point[2]) / this.pixelMm];
  }

  /** A pixel has the smallest label on its ray, so that teeth and canals show through their jaw. */
  cut() {
    const section = emptySection(this.arch.length, this.rows);
    const sizes = Float32Array.from({ length: 256 }, (_, value) => (isShown(regions[value]) ? regions[value].ml : Infinity));
    const count = SLAB_MM / this.pixelMm;
    section.depth = new Uint8Array(section.grey.length).fill(count / 2);
    for (let column = 0; column < section.width; column++) {
      const step = turned(volume.toIndex, scaled(this.normals[column], this.pixelMm));
      for (let row = 0; row < section.height; row++) {
        const [a, b, c] = moved(mapped(volume.toIndex, this.inSlab(column, row)), step, -count / 2);
        const pixel = row * section.width + column;
        let sum = 0, brightest = 0, label = 0, first = 0, last = 0;
        for (let n = 0; n < count; n++) {
          const voxel = voxelAt(a + n * step[0], b + n * step[1], c + n * step[2]);
          if (voxel < 0) continue;
          sum += volume.grey[voxel];
          brightest = Math.max(brightest, volume.grey[voxel]);
          if (sizes[volume.labels[voxel]] < sizes[label]) [label, first, last] = [volume.labels[voxel], n, n];
          else if (volume.labels[voxel] === label && n === last + 1) last = n;
        }
        section.grey[pixel] = (0.7 * sum) / count + 0.3 * brightest;
        section.labels[pixel] = label;
        if (label) section.depth[pixel] = (first + last) / 2;
      }
    }
    return section;
  }

  /** Pixels of the screen for each one of the section. */
  get scale() {
    return Math.min(this.width / this.arch.length, this.height / this.rows) * this.frame.zoom;
  }

  get corner() {
    return moved([this.width / 2, this.height / 2], this.frame.centre, -this.scale);
  }

  paint(context) {
    const onScreen = (pixel) => pixel.map((n) => (n + 0.5) * this.scale);
    context.translate(...this.corner);
    paintSection(context, this.sectionFor(state.hidden, () => this.cut()), this.scale);
    if (state.outlines) {
      for (const stretch of this.stretches) this.paintCentreLine(context, stretch, stretch.pixels.map(onScreen));
      const teeth = this.teeth.filter(({ of }) => isShown(regions[of]));
      paintToothNumbers(context, teeth.map(({ number, pixel }) => [number, onScreen(pixel)]), clamp((NUMBER_MM / this.pixelMm) * this.scale, 7, 14));
    }
    const pixel = this.pixelOf(state.cursor);
    if (distance(this.inSlab(...pixel), state.cursor) <= SLAB_MM / 2 + 1) paintCrosshair(context, onScreen(pixel), 18);
  }

  /** The line shows the canal's course also where it leaves the slab. */
  paintCentreLine(context, { of, estimated }, places) {
    if (!isShown(regions[of])) return;
    context.beginPath();
    for (const place of places) context.lineTo(...place);
    context.setLineDash(estimated ? [4, 4] : []);
    strokeWithEdge(context, rgb(estimated ? data.doubtColour : regions[of].colour), 1.25);
    context.setLineDash([]);
  }

  pointAt(...place) {
    return this.pointIn(...place.map((value, n) => Math.floor((value - this.corner[n]) / this.scale)));
  }

  /** The middle of the label that a pixel shows. */
  pointIn(column, row) {
    const { width, height, depth } = this.section;
    if (column < 0 || row < 0 || column >= width || row >= height) return null;
    return moved(this.inSlab(column, row), this.normals[column], depth[row * width + column] * this.pixelMm - SLAB_MM / 2);
  }

  /** The crosshair snaps to the scan's voxels, so while only keys move it, its place here is kept apart from it. */
  nudge(dx, dy) {
    const isOwn = this.nudged && distance(this.nudged.cursor, state.cursor) < 1e-6;
    const from = isOwn ? this.nudged.pixel : this.pixelOf(state.cursor);
    const size = [this.arch.length, this.rows];
    const pixel = moved(from, [dx, dy], NUDGE_MM / this.pixelMm).map((value, n) => clamp(Math.round(value), 0, size[n] - 1));
    goTo(this.pointIn(...pixel));
    this.nudged = { pixel, cursor: state.cursor };
    this.show(this.frame.zoom, pixel);
  }

  show(zoom, centre) {
    zoom = clamp(zoom, 1, 6);
    const reach = (length) => (length / 2) * (1 - 1 / zoom ** 2);
    const within = (length, n) => clamp(centre[n], length / 2 - reach(length), length / 2 + reach(length));
    this.frame = { zoom, centre: [this.arch.length, this.rows].map(within) };
    update();
  }

  reset() {
    this.show(1, [0, 0]);
  }

  pan(dx, dy) {
    this.show(this.frame.zoom, moved(this.frame.centre, [dx, dy], -1 / this.scale));
  }

  swipe(dx, dy) {
    this.pan(dx, dy);
  }

  magnify(factor) {
    this.show(this.frame.zoom * factor, this.frame.centre);
  }

  zoom(factor) {
    this.show(this.frame.zoom * factor, this.pixelOf(state.cursor));
  }
}
