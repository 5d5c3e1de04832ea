// Plays a sequence's take in the summary. Between the frames that the page holds, it interpolates.
function showTakes(gl) {
  const takes = JSON.parse(byId("scene").textContent),
    painter = new Painter(gl),
    slider = byId("frame"),
    mesh = {},
    scene = {...takes[0]};
  let frames,
    faces,
    moved = true,
    request = 0;

  const {redraw, reset} = orbit(painter, scene, () => {
    if (moved) {
      const frame = Number(slider.value),
        {keys} = scene,
        size = frames.length / keys.length;
      const before = keys.findLastIndex((key) => key <= frame),
        after = Math.min(before + 1, keys.length - 1);
      const [from, to] = [before, after].map((key) => frames.subarray(key * size, (key + 1) * size));
      painter.fill(mesh, mix(from, to, (frame - keys[before]) / (keys[after] - keys[before] || 1)), faces);
    }
    moved = false;
    painter.draw(mesh, shades(scene.colour));
  });

  function show(frame) {
    slider.value = frame;
    byId("frame-name").value = `${scene.names[frame]}, ${(frame / scene.fps).toFixed(2)} s`;
    byId("thinned").hidden = scene.keys.length === scene.names.length;
    moved = true;
    redraw();
  }

  // The clock decides the frame, so a slow machine skips frames and keeps the take's speed.
  function play(on) {
    cancelAnimationFrame(request);
    byId("play").textContent = on ? "Pause" : "Play";
    const began = performance.now(),
      first = Number(slider.value);
    function advance(now) {
      const frame = (first + Math.floor((Math.max(now - began, 0) * scene.fps) / 1000)) % scene.names.length;
      if (frame !== Number(slider.value)) show(frame);
      request = requestAnimationFrame(advance);
    }
    request = on ? requestAnimationFrame(advance) : 0;
  }

  function choose(number) {
    Object.assign(scene, takes[number]);
    [frames, faces] = [positions(scene.frames), indices(scene.faces)];
    slider.max = scene.names.length - 1;
    reset();
    play(false);
    show(0);
  }

  byId("play").addEventListener("click", () => play(!request));
  byId("which")?.addEventListener("input", ({target}) => choose(target.selectedIndex));
  slider.addEventListener("input", () => {
    play(false);
    show(Number(slider.value));
  });
  choose(0);
}

const context = byId("canvas").getContext("webgl2", {preserveDrawingBuffer: true});
if (context) showTakes(context);
