// The report's 3D view: reads the scene that page.py stored, and follows the controls and the pointer.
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

function showStage(gl) {
  const scene = JSON.parse(byId("scene").textContent),
    canvas = gl.canvas,
    painter = new Painter(gl);
  const slider = byId("slider"),
    controls = byId("controls"),
    last = scene.stages.length - 1;
  const [sourceColour, fitColour, targetColour, neutralColour, landmarkColour] = scene.colours.map(shades);
  const path = positions(scene.steps),
    faces = indices(scene.faces),
    size = path.length / (last + 1);
  const steps = scene.stages.map((_, step) => path.subarray(step * size, (step + 1) * size));
  const heat = Object.fromEntries(["distance", "stretch", "doubt"].map((name) => [name, shades(bytes(scene[name]))]));
  const target = painter.fill({}, positions(scene.target), indices(scene.targetFaces));
  const goals = painter.fill({}, scene.goals),
    mesh = {},
    spots = {},
    ties = {mode: gl.LINES};
  let camera,
    moved = true,
    waiting = false,
    playing = false;

  // The heat maps describe the finished fit, so they fade in as the slider nears it.
  const finished = () => slider.value ** 6;

  function move() {
    const time = Number(slider.value),
      step = Math.min(
        scene.times.findLastIndex((start) => start <= time),
        last - 1,
      );
    const share = (time - scene.times[step]) / (scene.times[step + 1] - scene.times[step]),
      colours = heat[controls.colour.value];
    const marks = mix(scene.spots[step], scene.spots[step + 1], share);
    const faded = colours?.map((value, i) => value + (1 - finished()) * (sourceColour[i % 3] - value));
    painter.fill(mesh, mix(steps[step], steps[step + 1], share), faces, faded);
    painter.fill(spots, marks);
    painter.fill(
      ties,
      marks.flatMap((_, i) => (i % 3 ? [] : [...marks.slice(i, i + 3), ...scene.goals.slice(i, i + 3)])),
    );
    byId("step").value = time > 0 && time < 1 ? scene.stages[Math.min(step + 1, last - 1)] : "";
    for (const name in heat) byId(`${name}-scale`).style.display = name === controls.colour.value ? "inline" : "none";
  }

  function pixelsPerUnit() {
    const [across, up] = scene.extent;
    return camera.zoom * 0.88 * Math.min(canvas.clientWidth / across, canvas.clientHeight / up);
  }

  function draw() {
    waiting = false;
    if (moved) move();
    moved = false;
    const width = Math.round(canvas.clientWidth * devicePixelRatio),
      height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, {width, height});
    painter.begin(camera.rotation, camera.centre, pixelsPerUnit() * devicePixelRatio, 4 * Math.hypot(...scene.extent));
    if (byId("show-mesh").checked) painter.draw(mesh, mix(sourceColour, fitColour, Number(slider.value)));
    if (byId("show-landmarks")?.checked) {
      painter.draw(
        goals,
        landmarkColour.map((value) => 0.4 * value),
        {radius: 0.004, lift: 0.02},
      );
      painter.draw(spots, landmarkColour, {radius: 0.007, lift: 0.01});
      painter.draw(ties, landmarkColour);
    }
    if (!byId("show-target").checked) return;
    const ghost = target.mode === gl.TRIANGLES && byId("show-mesh").checked;
    // Beside a heat map the target is grey, because its own colour would read as a distance.
    const grey = byId("show-mesh").checked && controls.colour.value in heat ? finished() : 0;
    painter.draw(
      target,
      mix(targetColour, neutralColour, grey),
      ghost ? {opacity: scene.ghost, lift: -scene.close} : {radius: scene.pointRadius},
    );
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

  function play(on) {
    playing = on;
    byId("play").textContent = on ? "Pause" : "Play";
    if (on && Number(slider.value) >= 1) slider.value = 0;
    let before = performance.now();
    requestAnimationFrame(function advance(now) {
      if (!playing) return;
      slider.value = Number(slider.value) + Math.max(now - before, 0) / 3000;
      before = now;
      moved = true;
      redraw();
      if (Number(slider.value) < 1) requestAnimationFrame(advance);
      else play(false);
    });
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
  controls.addEventListener("input", (event) => {
    if (event.target === slider) play(false);
    moved = true;
    redraw();
  });
  byId("play").addEventListener("click", () => play(!playing));
  new ResizeObserver(redraw).observe(canvas);
  document.body.classList.add("drawn");
  reset();
}

const context = byId("canvas").getContext("webgl2", {preserveDrawingBuffer: true}); // Kept, for "Save image as".
if (context) showStage(context);
