// Draws lit triangles, balls and lines with WebGL 2. The lights are those of csrc/visuals/shade.h.
"use strict";

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec3 colour;
uniform mat3 rotation;
uniform vec3 centre, zoom;
uniform float lift, diameter;
out vec3 turnedNormal, paint;
void main() {
  gl_Position = vec4(zoom * (rotation * (position - centre) + vec3(0, 0, lift)), 1);
  gl_PointSize = max(diameter, 1.0);
  turnedNormal = rotation * normal;
  paint = colour;
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
uniform float opacity, diameter;
in vec3 turnedNormal, paint;
out vec4 pixel;
void main() {
  vec3 n = normalize(turnedNormal + vec3(0, 0, 1e-9)) * (gl_FrontFacing ? 1.0 : -1.0);
  if (diameter > 0.0) {
    vec2 offset = vec2(2, -2) * (gl_PointCoord - 0.5);
    if (diameter > 3.0 && length(offset) > 1.0) discard;
    n = normalize(vec3(offset, 1));
  }
  float key = max(dot(n, vec3(-0.42, 0.56, 0.71)), 0.0), fill = max(dot(n, vec3(0.8, -0.1, 0.59)), 0.0);
  float gloss = pow(max(dot(n, vec3(-0.23, 0.3, 0.926)), 0.0), 32.0);
  pixel = vec4(paint * (0.4 + 0.56 * key + 0.2 * fill) + 0.1 * gloss, opacity);
}`;

// One normal for each corner, on the side to which its face is wound: smooth, except at creases, whatever the winding.
function cornerNormals(points, faces) {
  const flat = new Float32Array(faces.length),
    sums = new Float32Array(points.length);
  const dot = (u, i, v, j) => u[i] * v[j] + u[i + 1] * v[j + 1] + u[i + 2] * v[j + 2];
  for (let face = 0; face < faces.length; face += 3) {
    const a = 3 * faces[face],
      b = 3 * faces[face + 1],
      c = 3 * faces[face + 2];
    for (let k = 0; k < 3; k++) {
      const i = (k + 1) % 3,
        j = (k + 2) % 3;
      flat[face + k] =
        (points[b + i] - points[a + i]) * (points[c + j] - points[a + j]) -
        (points[b + j] - points[a + j]) * (points[c + i] - points[a + i]);
    }
    for (let corner = face; corner < face + 3; corner++) {
      const at = 3 * faces[corner],
        sign = dot(flat, face, sums, at) < 0 ? -1 : 1;
      for (let k = 0; k < 3; k++) sums[at + k] += sign * flat[face + k];
    }
  }
  const normals = new Float32Array(3 * faces.length);
  for (let corner = 0; corner < faces.length; corner++) {
    const face = corner - (corner % 3),
      at = 3 * faces[corner];
    const flatLength = Math.sqrt(dot(flat, face, flat, face)) || 1,
      sumLength = Math.sqrt(dot(sums, at, sums, at)) || 1;
    const cosine = dot(flat, face, sums, at) / flatLength / sumLength,
      smooth = Math.abs(cosine) > 0.7;
    for (let k = 0; k < 3; k++) {
      normals[3 * corner + k] = smooth ? (Math.sign(cosine) * sums[at + k]) / sumLength : flat[face + k] / flatLength;
    }
  }
  return normals;
}

function atCorners(rows, faces) {
  const spread = new Float32Array(3 * faces.length);
  for (let i = 0; i < spread.length; i++) spread[i] = rows[3 * faces[(i / 3) | 0] + (i % 3)];
  return spread;
}

class Painter {
  constructor(gl) {
    this.gl = gl;
    this.program = gl.createProgram();
    for (const [kind, source] of [
      [gl.VERTEX_SHADER, VERTEX_SHADER],
      [gl.FRAGMENT_SHADER, FRAGMENT_SHADER],
    ]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    gl.depthFunc(gl.LEQUAL);
    gl.enable(gl.BLEND);
    gl.blendFuncSeparate(gl.SRC_ALPHA, gl.ONE_MINUS_SRC_ALPHA, gl.ZERO, gl.ONE);
    gl.clearColor(1, 1, 1, 1);
  }

  uniform(name) {
    return this.gl.getUniformLocation(this.program, name);
  }

  // Gives a shape new positions and, for a mesh, faces and perhaps a colour for each vertex.
  fill(shape, points, faces = [], colours = null) {
    const gl = this.gl,
      mesh = faces.length > 0;
    const columns = mesh
      ? [atCorners(points, faces), cornerNormals(points, faces), colours && atCorners(colours, faces)]
      : [Float32Array.from(points)];
    shape.array ??= gl.createVertexArray();
    shape.buffers ??= [0, 1, 2].map(() => gl.createBuffer());
    shape.count = columns[0].length / 3;
    shape.mode ??= mesh ? gl.TRIANGLES : gl.POINTS;
    gl.bindVertexArray(shape.array);
    columns.forEach((values, slot) => {
      if (!values) return gl.disableVertexAttribArray(slot);
      gl.bindBuffer(gl.ARRAY_BUFFER, shape.buffers[slot]);
      gl.bufferData(gl.ARRAY_BUFFER, values, gl.DYNAMIC_DRAW);
      gl.enableVertexAttribArray(slot);
      gl.vertexAttribPointer(slot, 3, gl.FLOAT, false, 0, 0);
    });
    return shape;
  }

  // `pixels` to a unit of length; `depth` is how far the scene reaches from the centre.
  begin(rotation, centre, pixels, depth) {
    const gl = this.gl,
      {width, height} = gl.canvas;
    this.pixels = pixels;
    gl.viewport(0, 0, width, height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(this.uniform("rotation"), true, rotation);
    gl.uniform3fv(this.uniform("centre"), centre);
    gl.uniform3f(this.uniform("zoom"), (2 * pixels) / width, (2 * pixels) / height, -1 / depth);
  }

  draw(shape, colour, {opacity = 1, lift = 0, radius = 0} = {}) {
    const gl = this.gl;
    gl.bindVertexArray(shape.array);
    gl.vertexAttrib3fv(2, colour);
    gl.uniform1f(this.uniform("opacity"), opacity);
    gl.uniform1f(this.uniform("lift"), lift);
    gl.uniform1f(this.uniform("diameter"), shape.mode === gl.POINTS ? 2 * radius * this.pixels : 0);
    if (opacity < 1) {
      // Depth first, so that only the nearest side of a translucent shape is blended.
      gl.colorMask(false, false, false, false);
      gl.drawArrays(shape.mode, 0, shape.count);
      gl.colorMask(true, true, true, true);
    }
    gl.drawArrays(shape.mode, 0, shape.count);
  }
}
