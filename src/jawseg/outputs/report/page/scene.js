// The surfaces in 3D, in parallel projection.

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 point;
layout(location = 1) in vec3 normal;
uniform mat3 turn;
uniform vec3 centre, scale;
uniform float lift;
out vec3 facing;
void main() {
  facing = normal * turn;
  gl_Position = vec4(((point - centre) * turn + vec3(0, 0, lift)) * scale, 1);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
in vec3 facing;
uniform vec3 colour;
out vec4 pixel;
void main() {
  vec3 normal = normalize(facing);
  vec3 light = normalize(vec3(-0.45, 0.6, 0.66));
  float shade = 0.16 + 0.56 * max(dot(normal, light), 0.0) + 0.34 * max(normal.z, 0.0);
  float gloss = 0.14 * pow(max(dot(normal, normalize(light + vec3(0, 0, 1))), 0.0), 40.0);
  pixel = vec4(gl_FrontFacing ? colour * shade + gloss : colour * 0.25, 1);
}`;

/** Yaw and pitch, in degrees. */
const STANDPOINTS = { Right: [-90, 0], Front: [0, 0], Left: [90, 0], Above: [0, 90], Below: [0, -90] };

function vertexNormals({ points, corners }) {
  const normals = new Float32Array(points.length);
  for (let n = 0; n < corners.length; n += 3) {
    const a = 3 * corners[n], b = 3 * corners[n + 1], c = 3 * corners[n + 2];
    for (let axis = 0; axis < 3; axis++) {
      const i = (axis + 1) % 3, j = (axis + 2) % 3;
      const area = (points[b + i] - points[a + i]) * (points[c + j] - points[a + j]) - (points[b + j] - points[a + j]) * (points[c + i] - points[a + i]);
      normals[a + axis] += area;
      normals[b + axis] += area;
      normals[c + axis] += area;
    }
  }
  return normals;
}

class Scene extends View {
  /** `surfaces` pairs labels with their meshes; `pins` are the findings' numbers and places. */
  constructor(surfaces, pins) {
    super("overview", "3D", "scene");
    Object.assign(this, { surfaces, pins });
    this.box = surfaces.length ? boxAround(surfaces.flatMap(({ low, high }) => [low, high])) : volume;
    this.reach = Math.hypot(...this.box.size, 1);
    this.reset();
    const picture = addElement(this.panel, "canvas");
    this.panel.prepend(picture);
    this.gl = picture.getContext("webgl2");
    if (!this.gl) {
      addElement(this.panel, "p", { textContent: "The 3D view needs WebGL 2, which is turned off in this browser." });
      return;
    }
    picture.addEventListener("webglcontextlost", (event) => event.preventDefault());
    picture.addEventListener("webglcontextrestored", () => this.upload());
    this.upload();
    this.letters = [0, 1, 2].flatMap((axis) => [-1, 1].map((sign) => {
      const direction = [0, 0, 0].with(axis, sign);
      return [direction, addElement(this.panel, "span", { className: "side", textContent: sideLetter(direction) })];
    }));
    const bar = addElement(this.panel, "nav");
    for (const [name, [yaw, pitch]] of Object.entries(STANDPOINTS)) {
      addElement(bar, "button", { className: "chip", textContent: name, onclick: () => this.look({ yaw, pitch }) });
    }
  }

  upload() {
    const gl = this.gl;
    this.program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    const fill = (target, array) => {
      gl.bindBuffer(target, gl.createBuffer());
      gl.bufferData(target, array, gl.STATIC_DRAW);
    };
    for (const surface of this.surfaces) {
      gl.bindVertexArray((surface.buffers = gl.createVertexArray()));
      [surface.points, vertexNormals(surface)].forEach((array, location) => {
        fill(gl.ARRAY_BUFFER, array);
        gl.enableVertexAttribArray(location);
        gl.vertexAttribPointer(location, 3, gl.FLOAT, false, 0, 0);
      });
      fill(gl.ELEMENT_ARRAY_BUFFER, surface.corners);
    }
    this.drawn = this.rendered = null;
    update();
  }

  look(changes) {
    this.camera = { ...this.camera, ...changes };
    update();
  }

  reset() {
    this.look({ yaw: -25, pitch: 5, zoom: 1, centre: this.box.centre });
  }

  /** The directions to the right of the screen, to its top and to the viewer: right-handed, so never mirrored. */
  get axes() {
    const [yaw, pitch] = [this.camera.yaw, this.camera.pitch].map((degrees) => (degrees * Math.PI) / 180);
    const level = [Math.sin(yaw), -Math.cos(yaw), 0];
    return [
      [Math.cos(yaw), Math.sin(yaw), 0],
      moved([0, 0, Math.cos(pitch)], level, -Math.sin(pitch)),
      moved([0, 0, Math.sin(pitch)], level, Math.cos(pitch)),
    ];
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
    const pin = this.pins.find(({ place }) => Math.hypot(...minus(this.onScreen(place), [x, y])) < 10);
    if (pin) return pin.place;
    const [start, toViewer] = [this.behind(x, y), this.axes[2]];
    for (let depth = this.reach; depth > -this.reach; depth -= Math.min(...volume.spacing) / 2) {
      const point = onVoxel(moved(start, toViewer, depth));
      if (Math.hypot(...minus(point, moved(start, toViewer, depth))) < Math.hypot(...volume.spacing) && isShown(labelAt(point))) return point;
    }
    return null;
  }

  drag(event, dx, dy) {
    this.look({ yaw: this.camera.yaw - dx / 2, pitch: clamp(this.camera.pitch + dy / 2, -90, 90) });
  }

  pan(dx, dy) {
    this.look({ centre: this.behind(this.width / 2 - dx, this.height / 2 - dy) });
  }

  step(steps) {
    this.magnify(steps);
  }

  magnify(steps) {
    this.look({ zoom: clamp(this.camera.zoom * 1.15 ** steps, 0.5, 20) });
  }

  depends() {
    return [this.camera, state.hidden, state.cursor, state.crosshair];
  }

  paint(context) {
    if (!this.gl) return;
    const key = JSON.stringify([this.canvas.width, this.canvas.height, this.camera, state.hidden]);
    if (key !== this.rendered) this.render();
    this.rendered = key;
    for (const [direction, letter] of this.letters) {
      const [x, y] = turned(this.axes, direction);
      const out = Math.max(Math.abs(x), Math.abs(y));
      // Only the axis nearest to each edge is named there, and the bottom edge is the buttons'.
      letter.hidden = out < 0.71 || y === -out;
      letter.style.left = `${this.width / 2 + (x / out) * (this.width / 2 - 14)}px`;
      letter.style.top = `${this.height / 2 - (y / out) * (this.height / 2 - 14)}px`;
    }
    paintCrosshair(context, this.onScreen(state.cursor), 16);
    Object.assign(context, { font: "bold 11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    for (const { number, place } of state.crosshair ? this.pins : []) {
      const [x, y] = this.onScreen(place);
      context.beginPath();
      context.arc(x, y, 8, 0, 2 * Math.PI);
      Object.assign(context, { fillStyle: MARK_COLOUR, strokeStyle: "#1a1403", lineWidth: 1 }).fill();
      context.stroke();
      Object.assign(context, { fillStyle: "#1a1403" }).fillText(number, x, y + 0.5);
    }
  }

  render() {
    const { gl, width, height, mmPerPixel } = this;
    const uniform = (name) => gl.getUniformLocation(this.program, name);
    Object.assign(gl.canvas, { width: this.canvas.width, height: this.canvas.height });
    gl.viewport(0, 0, gl.drawingBufferWidth, gl.drawingBufferHeight);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(uniform("turn"), false, this.axes.flat());
    gl.uniform3fv(uniform("centre"), this.camera.centre);
    gl.uniform3f(uniform("scale"), 2 / (width * mmPerPixel), 2 / (height * mmPerPixel), -0.5 / this.reach);
    const largest = Math.max(...this.surfaces.map(({ label }) => label.ml));
    for (const { label, buffers, corners } of this.surfaces.filter(({ label }) => isShown(label))) {
      // Where two surfaces coincide, as a tooth's and its jaw's do, the smaller label's is seen.
      gl.uniform1f(uniform("lift"), Math.min(0.12 * Math.log(largest / label.ml), 0.4));
      gl.uniform3fv(uniform("colour"), scaled(label.colour, 1 / 255));
      gl.bindVertexArray(buffers);
      gl.drawElements(gl.TRIANGLES, corners.length, gl.UNSIGNED_INT, 0);
    }
  }
}
