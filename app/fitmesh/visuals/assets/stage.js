// The report's 3D view: reads the scene that page.py stored, and follows the controls and the pointer.

function showStage(gl) {
  const scene = JSON.parse(byId("scene").textContent),
    canvas = gl.canvas,
    painter = new Painter(gl);
  const slider = byId("slider"),
    controls = byId("controls"),
    last = scene.stages.length - 1;
  const shade = Object.fromEntries(Object.entries(scene.colours).map(([name, channels]) => [name, shades(channels)]));
  const path = positions(scene.steps),
    faces = indices(scene.faces),
    size = path.length / (last + 1);
  const steps = scene.stages.map((_, step) => path.subarray(step * size, (step + 1) * size));
  const heat = Object.fromEntries(["distance", "stretch", "doubt"].map((name) => [name, shades(bytes(scene[name]))]));
  const target = painter.fill({}, positions(scene.target), indices(scene.targetFaces));
  const goals = painter.fill({}, scene.goals),
    mesh = {},
    curveGoals = painter.fill({}, scene.curveGoals),
    curves = {},
    spots = {},
    carried = {},
    large = {},
    place = {},
    ties = {mode: gl.LINES};
  const onTheFit = (numbers) => painter.fill({}, numbers.flatMap((k) => [...steps[last].subarray(3 * k, 3 * k + 3)]));
  const defects = {folded: onTheFit(scene.folded), crossing: onTheFit(scene.crossing)},
    labels = [...byId("labels").children];
  const {redraw, project, lookAt} = orbit(painter, scene, paint);
  let marks = scene.spots[last],
    chosen = -1,
    moved = true,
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
    marks = mix(scene.spots[step], scene.spots[step + 1], share);
    const faded = colours?.map((value, i) => value + (1 - finished()) * (shade.source[i % 3] - value));
    painter.fill(mesh, mix(steps[step], steps[step + 1], share), faces, faded);
    painter.fill(curves, mix(scene.curves[step], scene.curves[step + 1], share));
    painter.fill(spots, marks.slice(0, 3 * scene.paired));
    painter.fill(carried, marks.slice(3 * scene.paired));
    painter.fill(large, marks.slice(3 * chosen, 3 * chosen + 3));
    painter.fill(
      ties,
      marks.flatMap((_, i) => (i % 3 ? [] : [...marks.slice(i, i + 3), ...scene.goals.slice(i, i + 3)])),
    );
    byId("step").value = time > 0 && time < 1 ? scene.stages[Math.min(step + 1, last - 1)] : "";
  }

  // A name is shown where its ball can be seen, which the picture itself tells, and where it covers no other.
  function name() {
    const {width, height} = canvas,
      shown = byId("show-landmarks").checked && byId("show-names").checked,
      pixels = new Uint8Array(shown ? 4 * width * height : 0);
    if (shown) gl.readPixels(0, 0, width, height, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
    const taken = [];
    labels.forEach((label, k) => {
      const [x, y] = project(marks.slice(3 * k, 3 * k + 3));
      const [column, row] = [Math.floor(x * devicePixelRatio), height - 1 - Math.floor(y * devicePixelRatio)];
      const [red, green, blue] = pixels.subarray(4 * (row * width + column)).slice(0, 3);
      const seen = column >= 0 && column < width && row >= 0 && red > 1.6 * green && blue > 1.6 * green;
      const end = x + 7.5 * label.textContent.length + 6;
      const covers = taken.some(([left, right, top]) => Math.abs(top - y) < 16 && x < right && left < end);
      label.hidden = (!seen || covers) && k !== chosen;
      if (!label.hidden) taken.push([x, end, y]);
      label.classList.toggle("chosen", k === chosen);
      label.style.translate = `${x + 8}px ${y - 20}px`;
    });
  }

  function showScale() {
    for (const name in heat) byId(`${name}-scale`).style.display = name === controls.colour.value ? "inline" : "none";
  }

  function choose(row) {
    chosen = Number(row.dataset.mark);
    for (const other of row.parentElement.rows) other.classList.toggle("chosen", other === row);
    byId("show-landmarks").checked = moved = true;
    lookAt(marks.slice(3 * chosen, 3 * chosen + 3), scene.facing[chosen]);
    canvas.scrollIntoView({block: "nearest"});
  }

  // Where a warning points.
  function showPlace(vertex) {
    const {spot, facing} = scene.places[vertex];
    painter.fill(place, spot);
    play(false);
    slider.value = 1;
    moved = true;
    lookAt(spot, facing);
    canvas.scrollIntoView({block: "nearest"});
  }

  function paint() {
    if (moved) move();
    moved = false;
    if (byId("show-mesh").checked) painter.draw(mesh, mix(shade.source, shade.fit, Number(slider.value)));
    if (byId("show-defects")?.checked && Number(slider.value) === 1) {
      for (const kind in defects) painter.draw(defects[kind], shade[kind], {radius: 0.003, lift: 0.01});
    }
    if (byId("show-landmarks")?.checked) {
      painter.draw(curveGoals, shade.goal, {radius: 0.0012, lift: 0.003});
      painter.draw(curves, shade.landmark, {radius: 0.002, lift: 0.004});
      painter.draw(goals, shade.goal, {radius: 0.004, lift: 0.009});
      painter.draw(spots, shade.landmark, {radius: 0.007, lift: 0.01});
      painter.draw(carried, shade.carried, {radius: 0.007, lift: 0.021});
      painter.draw(ties, shade.landmark);
      if (chosen >= 0) painter.draw(large, shade[chosen < scene.paired ? "landmark" : "carried"], {radius: 0.011, lift: 2});
    }
    if (place.count && Number(slider.value) === 1) painter.draw(place, shade.place, {radius: 0.011, lift: 2});
    if (labels.length) name();
    if (!byId("show-target").checked) return;
    const ghost = target.mode === gl.TRIANGLES && byId("show-mesh").checked;
    // Beside a heat map the target is grey, because its own colour would read as a distance.
    const grey = byId("show-mesh").checked && controls.colour.value in heat ? finished() : 0;
    painter.draw(
      target,
      mix(shade.target, shade.neutral, grey),
      ghost ? {opacity: scene.ghost, lift: -scene.close} : {radius: scene.pointRadius},
    );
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

  controls.addEventListener("input", (event) => {
    if (event.target === slider) play(false);
    moved = true;
    showScale();
    redraw();
  });
  showScale();
  byId("play").addEventListener("click", () => play(!playing));
  for (const row of document.querySelectorAll("[data-mark]")) whenChosen(row, () => choose(row));
  for (const button of document.querySelectorAll("[data-vertex]")) {
    button.addEventListener("click", () => showPlace(button.dataset.vertex));
  }
  const asked = new URLSearchParams(location.search).get("vertex");
  if (Object.hasOwn(scene.places, asked)) showPlace(asked);
}

const context = byId("canvas").getContext("webgl2", {preserveDrawingBuffer: true}); // Kept, for "Save image as".
if (context) showStage(context);
