// The atlas's 3D view: the mean, plus each mode times its slider.
function showModel(gl) {
  const scene = JSON.parse(byId("scene").textContent),
    painter = new Painter(gl),
    form = byId("modes");
  const [mean, ...modes] = [scene.mean, ...scene.modes].map(positions),
    faces = indices(scene.faces),
    sliders = [...form.querySelectorAll("input")],
    specimens = [...document.querySelectorAll("[data-specimen]")],
    mesh = {};
  let weights = modes.map(() => 0),
    moved = true;

  const {redraw} = orbit(painter, scene, () => {
    if (moved) {
      const shape = mean.slice();
      modes.forEach((mode, k) => weights[k] && mode.forEach((value, i) => (shape[i] += weights[k] * value)));
      painter.fill(mesh, shape, faces);
    }
    moved = false;
    painter.draw(mesh, shades(scene.colour));
  });

  function show(values, title, specimen) {
    weights = values;
    byId("shown").textContent = title;
    sliders.forEach((slider, k) => {
      slider.value = weights[k];
      slider.previousElementSibling.value = weights[k].toFixed(1);
    });
    for (const one of specimens) one.classList.toggle("chosen", one.dataset.specimen === specimen);
    moved = true;
    redraw();
  }

  form.addEventListener("input", ({target}) => {
    show(weights.with(sliders.indexOf(target), Number(target.value)), "Along the modes");
  });
  form.addEventListener("reset", () => show(modes.map(() => 0), "Mean"));
  for (const one of specimens) {
    const number = one.dataset.specimen;
    one.addEventListener("click", () => {
      show(scene.scores[number], scene.names[number], number);
      gl.canvas.scrollIntoView({block: "nearest"});
    });
  }
}

const context = byId("canvas").getContext("webgl2", {preserveDrawingBuffer: true});
if (context) showModel(context);
