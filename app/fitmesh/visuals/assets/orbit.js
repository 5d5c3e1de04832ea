// What the 3D views share: unpacking their data, and a camera that follows the pointer and the arrow keys.
const byId = (id) => document.getElementById(id);
const bytes = (base64) => {
  const letters = atob(base64),
    decoded = new Uint8Array(letters.length);
  for (let i = 0; i < letters.length; i++) decoded[i] = letters.charCodeAt(i);
  return decoded;
};
const positions = ({unit, data}) => Float32Array.from(new Int16Array(bytes(data).buffer), (whole) => whole * unit);
const indices = ({width, data}) => new (width === 2 ? Uint16Array : Uint32Array)(bytes(data).buffer);
const shades = (channels) => Float32Array.from(channels, (channel) => channel / 255);
const mix = (from, to, share) => from.map((value, i) => value + share * (to[i] - value));
const product = (a, b) =>
  a.map((_, i) => [0, 1, 2].reduce((sum, k) => sum + a[i - (i % 3) + k] * b[3 * k + (i % 3)], 0));

// By a click, or by Enter while it has the focus.
function whenChosen(element, action) {
  element.addEventListener("click", action);
  element.addEventListener("keydown", (event) => event.key === "Enter" && event.target === element && action());
}

// Calls `paint` whenever the picture is to be drawn anew.
function orbit(painter, scene, paint) {
  const canvas = painter.gl.canvas;
  let camera,
    waiting = false;

  function draw() {
    waiting = false;
    const width = Math.round(canvas.clientWidth * devicePixelRatio),
      height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, {width, height});
    painter.begin(camera.rotation, camera.centre, pixelsPerUnit() * devicePixelRatio, 4 * Math.hypot(...scene.extent));
    paint();
  }

  // From the canvas's top left corner.
  function project(point) {
    const along = (row) => point.reduce((sum, at, k) => sum + camera.rotation[3 * row + k] * (at - camera.centre[k]), 0);
    return [canvas.clientWidth / 2 + along(0) * pixelsPerUnit(), canvas.clientHeight / 2 - along(1) * pixelsPerUnit()];
  }

  function lookAt(point, [x, y, z]) {
    camera = {rotation: [1, 0, 0, 0, 1, 0, 0, 0, 1], centre: point, zoom: 1.5};
    turn(-Math.atan2(x, z), Math.atan2(y, Math.hypot(x, z)));
  }

  function pixelsPerUnit() {
    const [across, up] = scene.extent;
    return camera.zoom * 0.88 * Math.min(canvas.clientWidth / across, canvas.clientHeight / up);
  }

  function redraw() {
    if (!waiting) requestAnimationFrame(draw);
    waiting = true;
  }

  function reset() {
    camera = {rotation: scene.view, centre: scene.centre, zoom: 1};
    redraw();
  }

  // Sideways about the shape's own upright axis, up and down about the screen's horizontal.
  function turn(right, down) {
    const [cy, sy, cp, sp] = [Math.cos(right), Math.sin(right), Math.cos(down), Math.sin(down)];
    camera.rotation = product(
      [1, 0, 0, 0, cp, -sp, 0, sp, cp],
      product(camera.rotation, [cy, 0, sy, 0, 1, 0, -sy, 0, cy]),
    );
    redraw();
  }

  function shift(right, down) {
    camera.centre = camera.centre.map(
      (at, k) => at + (down * camera.rotation[3 + k] - right * camera.rotation[k]) / pixelsPerUnit(),
    );
    redraw();
  }

  let pointer = null;
  canvas.addEventListener("pointerdown", (event) => {
    pointer = event;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (pointer?.pointerId !== event.pointerId) return;
    const right = event.clientX - pointer.clientX,
      down = event.clientY - pointer.clientY;
    if (event.buttons === 1 && !event.shiftKey) turn(right / 120, down / 120);
    else shift(right, down);
    pointer = event;
  });
  canvas.addEventListener("lostpointercapture", () => (pointer = null));
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("dblclick", reset);
  canvas.addEventListener(
    "wheel",
    (event) => {
      if (document.activeElement !== canvas && !event.ctrlKey) return; // Until the view is clicked, the page scrolls.
      event.preventDefault();
      camera.zoom = Math.min(Math.max(camera.zoom * 1.15 ** -Math.sign(event.deltaY), 0.1), 50);
      redraw();
    },
    {passive: false},
  );
  canvas.addEventListener("keydown", (event) => {
    const step = {ArrowLeft: [-0.2, 0], ArrowRight: [0.2, 0], ArrowUp: [0, -0.2], ArrowDown: [0, 0.2]}[event.key];
    if (!step) return;
    event.preventDefault();
    turn(...step);
  });
  new ResizeObserver(redraw).observe(canvas);
  document.body.classList.add("drawn");
  reset();
  return {redraw, project, lookAt, reset};
}
