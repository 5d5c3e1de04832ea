// The atlas's 3D view: the mean, plus each mode times its slider, in the colours of a test's map.
function showModel(gl) {
  const scene = JSON.parse(byId("scene").textContent),
    painter = new Painter(gl),
    form = byId("modes");
  const [mean, ...modes] = [scene.mean, ...scene.modes].map(positions),
    faces = indices(scene.faces),
    sliders = [...form.querySelectorAll(".mode")],
    all = (selector) => document.querySelectorAll(selector),
    mesh = {};
  let weights = modes.map(() => 0),
    change = null,
    colours = null,
    moved = true;

  const {redraw} = orbit(painter, scene, () => {
    if (moved) {
      const shape = mean.slice(),
        add = (offsets, weight) => weight && offsets.forEach((value, i) => (shape[i] += weight * value));
      modes.forEach((mode, k) => add(mode, weights[k]));
      if (change) add(change, Number(byId("times").value));
      painter.fill(mesh, shape, faces, colours);
    }
    moved = false;
    painter.draw(mesh, shades(scene.colour));
  });

  function show(values, title, specimen = "") {
    weights = values;
    byId("shown").textContent = title;
    byId("specimen").value = specimen;
    sliders.forEach((slider, k) => {
      slider.value = weights[k];
      slider.previousElementSibling.value = weights[k].toFixed(1);
    });
    for (const one of all("[data-specimen]")) one.classList.toggle("chosen", one.dataset.specimen === specimen);
    moved = true;
    redraw();
  }

  function showSpecimen(number) {
    show(scene.scores[number] ?? modes.map(() => 0), scene.names[number] ?? "Mean", number);
  }

  function showMap(number) {
    if (!scene.maps.length) return;
    const map = scene.maps[number];
    byId("test").value = number;
    change = map?.change && positions(map.change);
    colours = map && shades(bytes(byId("everywhere").checked ? map.everywhere : map.colours));
    document.body.classList.toggle("mapped", Boolean(map));
    byId("along").hidden = !change;
    byId("times").previousElementSibling.value = `${Number(byId("times").value).toFixed(1)} times`;
    byId("top").textContent = map?.top;
    byId("grey").textContent = map?.caption;
    for (const row of all("[data-test]")) row.classList.toggle("chosen", row.dataset.test === number);
    for (const key of all("[data-key]")) key.hidden = key.dataset.key !== number;
    for (const dot of all("circle[data-specimen]")) dot.style.fill = map?.dots[dot.dataset.specimen] ?? "";
    moved = true;
    redraw();
  }

  form.addEventListener("input", ({target}) => {
    if (sliders.includes(target)) show(weights.with(sliders.indexOf(target), Number(target.value)), "Along the modes");
    else if (target.id === "specimen") showSpecimen(target.value);
    else showMap(byId("test").value);
  });
  form.addEventListener("reset", () => {
    showSpecimen("");
    showMap("");
  });
  for (const [kind, choose] of Object.entries({specimen: showSpecimen, test: showMap})) {
    for (const one of all(`[data-${kind}]`)) {
      whenChosen(one, () => {
        choose(one.dataset[kind]);
        gl.canvas.scrollIntoView({block: "nearest"});
      });
    }
  }
  showMap(scene.first);
}

const context = byId("canvas").getContext("webgl2", {preserveDrawingBuffer: true});
if (context) showModel(context);
