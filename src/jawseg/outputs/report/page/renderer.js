// Draws surfaces with WebGL 2, on a canvas that is not in the page.

import { scaled } from "./geometry.js";

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 point;
layout(location = 1) in vec3 normal;
layout(location = 2) in float mark;
uniform mat3 turn;
uniform vec3 centre, scale;
uniform float lift, chosen;
uniform bool striped;
out vec3 facing;
out float along, dimmed, lit;
void main() {
  facing = normal * turn;
  along = mark;
  dimmed = striped ? 0.0 : mod(mark, 2.0);
  lit = float(!striped && mark == chosen);
  gl_Position = vec4(((point - centre) * turn + vec3(0, 0, lift)) * scale, 1);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
in vec3 facing;
in float along, dimmed, lit;
uniform vec3 colour;
uniform float opacity;
uniform bool striped, onlyChosen;
out vec4 pixel;
void main() {
  if (onlyChosen && lit < 0.5) discard;
  vec3 normal = normalize(facing);
  vec3 light = normalize(vec3(-0.45, 0.6, 0.66));
  float shade = 0.16 + 0.56 * max(dot(normal, light), 0.0) + 0.34 * max(normal.z, 0.0);
  float gloss = 0.14 * pow(max(dot(normal, normalize(light + vec3(0, 0, 1))), 0.0), 40.0);
  vec3 own = lit > 0.5 ? vec3(1) : colour * (1.0 - 0.16 * dimmed);
  if (striped && fract(along / 3.0) > 0.62) own *= 0.22;
  pixel = vec4(gl_FrontFacing ? own * shade + gloss : own * 0.25, 1) * opacity;
}`;

/**
 * A surface has `points`, `normals`, `corners`, and for each point one of `marks`: the number of its tooth, or on a
 * striped surface its distance along the stripes.
 */
export class Renderer {
  /** Calls `onRestored` when a picture that was lost can be drawn again. */
  constructor(onRestored) {
    this.canvas = document.createElement("canvas");
    this.gl = this.canvas.getContext("webgl2", { preserveDrawingBuffer: true });
    if (!this.gl) return;
    this.canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    this.canvas.addEventListener("webglcontextrestored", () => {
      this.prepare();
      onRestored();
    });
    this.prepare();
  }

  prepare() {
    const gl = this.gl;
    [this.program, this.buffers, this.rendered] = [gl.createProgram(), new WeakMap(), null];
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
  }

  bind(surface) {
    const gl = this.gl;
    const isNew = !this.buffers.has(surface);
    if (isNew) this.buffers.set(surface, gl.createVertexArray());
    gl.bindVertexArray(this.buffers.get(surface));
    if (!isNew) return;
    const fill = (target, array) => {
      gl.bindBuffer(target, gl.createBuffer());
      gl.bufferData(target, array, gl.STATIC_DRAW);
    };
    [[surface.points, 3], [surface.normals, 3], [surface.marks, 1]].forEach(([array, size], location) => {
      fill(gl.ARRAY_BUFFER, array);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, size, gl.FLOAT, false, 0, 0);
    });
    fill(gl.ELEMENT_ARRAY_BUFFER, surface.corners);
  }

  /** Draws the passes in order. Each is a surface and how it looks; `lift` is millimetres towards the viewer. */
  render(size, { axes, centre, scale, chosen }, passes) {
    const key = JSON.stringify([size, axes, centre, scale, chosen, passes.map((pass) => ({ ...pass, surface: null }))]);
    if (key === this.rendered) return this.canvas;
    this.rendered = key;
    const gl = this.gl;
    const uniform = (name) => gl.getUniformLocation(this.program, name);
    [this.canvas.width, this.canvas.height] = size;
    gl.viewport(0, 0, gl.drawingBufferWidth, gl.drawingBufferHeight);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(uniform("turn"), false, axes.flat());
    gl.uniform3fv(uniform("centre"), centre);
    gl.uniform3fv(uniform("scale"), scale);
    gl.uniform1f(uniform("chosen"), chosen ?? -1);
    for (const { surface, colour, lift, opacity = 1, striped = false, onlyChosen = false } of passes) {
      for (const ability of [gl.BLEND, gl.CULL_FACE]) gl[opacity < 1 ? "enable" : "disable"](ability);
      gl.uniform3fv(uniform("colour"), scaled(colour, 1 / 255));
      for (const [name, value] of Object.entries({ lift, opacity, striped, onlyChosen })) gl.uniform1f(uniform(name), value);
      this.bind(surface);
      gl.drawElements(gl.TRIANGLES, surface.corners.length, gl.UNSIGNED_INT, 0);
    }
    return this.canvas;
  }
}
