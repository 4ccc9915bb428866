// The jaws unrolled along the dental arch: each pixel looks through a slab at right angles to it.

const SLAB_MM = 20;

class Panorama extends View {
  constructor({ arch, step, top, bottom }) {
    super("overview", "Panoramic", "panorama");
    Object.assign(this, { arch, pixelMm: step, top, rows: Math.ceil((top - bottom) / step) });
    this.markSides([...minus(arch.at(-1), arch[0]), 0]);
    this.caption.textContent = `${SLAB_MM} mm slab`;
  }

  depends() {
    return { ...state, centre: null, zoom: null };
  }

  /** The point at which a pixel's ray enters the slab, and the step from one of its samples to the next. */
  ray(column, row) {
    const arch = this.arch;
    const [dx, dy] = minus(arch[Math.min(column + 1, arch.length - 1)], arch[Math.max(column - 1, 0)]);
    const normal = scaled([-dy, dx, 0], 1 / Math.hypot(dx, dy));
    return [moved([...arch[column], this.top - row * this.pixelMm], normal, -SLAB_MM / 2), scaled(normal, this.pixelMm)];
  }

  /** A pixel has the smallest label on its ray, so that teeth and canals show through their jaw. */
  cut() {
    const section = emptySection(this.arch.length, this.rows);
    const sizes = Float32Array.from({ length: 256 }, (_, n) => (isShown(labelOf.get(n)) ? labelOf.get(n).ml : Infinity));
    const down = turned(volume.toIndex, [0, 0, -this.pixelMm]);
    const count = SLAB_MM / this.pixelMm;
    section.depth = new Uint8Array(section.grey.length).fill(count / 2);
    for (let column = 0; column < section.width; column++) {
      const [entry, along] = this.ray(column, 0);
      const [start, step] = [mapped(volume.toIndex, entry), turned(volume.toIndex, along)];
      for (let row = 0; row < section.height; row++) {
        const [a, b, c] = moved(start, down, row);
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

  paint(context) {
    const section = this.sectionFor(state.hidden, () => this.cut());
    this.scale = Math.min(this.width / section.width, this.height / section.height);
    this.corner = [(this.width - section.width * this.scale) / 2, (this.height - section.height * this.scale) / 2];
    context.translate(...this.corner);
    paintSection(context, section, this.scale);
    const distances = this.arch.map((point) => Math.hypot(...minus(point, state.cursor)));
    const least = Math.min(...distances);
    const pixel = [distances.indexOf(least), (this.top - state.cursor[2]) / this.pixelMm];
    if (least <= SLAB_MM / 2 + 1) paintCrosshair(context, pixel.map((n) => (n + 0.5) * this.scale), 18);
  }

  pointAt(...place) {
    const { width, height, depth } = this.section;
    const [column, row] = place.map((value, n) => Math.floor((value - this.corner[n]) / this.scale));
    if (column < 0 || row < 0 || column >= width || row >= height) return null;
    return moved(...this.ray(column, row), depth[row * width + column]);
  }
}
