"""A virtual screen with a real window on it, real key presses and real clicks."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageGrab

from fitmesh.runs.record import write_data
from fitmesh.visuals.viewer.panel import PAPER
from fitmesh.visuals.viewer.window import PANEL

PATIENCE = 90  # Seconds. Only a failing test waits this long.


class Desk:
    """One program's window. Positions are pixels from its top left corner."""

    def __init__(self, display, arguments):
        paths = [str(Path(__file__).parents[3] / folder) for folder in ("tests", "scripts")]
        self.display = display
        self.environment = {**os.environ, "DISPLAY": display, "PYTHONPATH": os.pathsep.join(paths)}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.program = subprocess.Popen(
            [sys.executable, *map(str, arguments)], env=self.environment, text=True, **pipes
        )

    def wait_for_window(self):
        self.window = self.until(lambda: self.xdotool("search --onlyvisible --name ^fit-mesh$").strip())
        self.see(lambda panel, _: (panel[-2, 2] == PAPER).all())
        self.act("mousemove --window {} 800 20")

    def xdotool(self, command):
        return subprocess.run(
            ["xdotool", *command.split()], env=self.environment, capture_output=True, text=True
        ).stdout

    def act(self, command):
        """Runs xdotool's commands, in which {} is the window."""
        self.xdotool(command.replace("{}", self.window))

    def click(self, x, y):
        self.act(f"mousemove --window {{}} {x} {y} click 1")

    def see(self, condition):
        """Waits until condition(panel, shapes) holds for the two parts of the window, and returns the second."""

        def look():
            box = dict(line.split("=") for line in self.xdotool(f"getwindowgeometry --shell {self.window}").split())
            if not box:  # The program has died, and `until` will say why.
                return None
            x, y, width, height = (int(box[name]) for name in ("X", "Y", "WIDTH", "HEIGHT"))
            pixels = np.asarray(ImageGrab.grab((x, y, x + width, y + height), xdisplay=self.display))
            return [pixels[:, PANEL:]] if condition(pixels[:, :PANEL], pixels[:, PANEL:]) else None

        return self.until(look)[0]

    def until(self, found):
        deadline = time.monotonic() + PATIENCE
        while not (result := found()):
            if self.program.poll() is not None:
                pytest.fail(f"The program ended early:\n{self.program.communicate()[1]}")
            assert time.monotonic() < deadline, "The window never showed what was expected."
            time.sleep(0.05)
        return result

    def ended(self):
        """What the program printed, once it has ended well."""
        printed, complaints = self.program.communicate(timeout=PATIENCE)
        assert self.program.returncode == 0 and "Traceback" not in complaints, complaints
        return printed


@pytest.fixture(scope="package")
def screens():
    """Starts a virtual screen with the given options, and returns its DISPLAY."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool") and importlib.util.find_spec("open3d")):
        pytest.skip("needs Xvfb, xdotool and Open3D")
    servers = {}

    def display(*options):
        if options not in servers:
            command = [
                "Xvfb",
                "-displayfd",
                "1",
                "-noreset",
                "-nolisten",
                "tcp",
                "-screen",
                "0",
                "1400x900x24",
                *options,
            ]
            server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
            servers[options] = server, f":{server.stdout.readline().strip()}"
        return servers[options][1]

    yield display
    for server, _ in servers.values():
        server.terminate()
        server.communicate()


@pytest.fixture
def start(screens):
    """Starts Python with the given arguments, and waits for its window."""
    desks = []

    def started(*arguments):
        desks.append(Desk(screens(), arguments))
        desks[-1].wait_for_window()
        return desks[-1]

    yield started
    for desk in desks:
        if desk.program.poll() is None:
            desk.program.kill()
            desk.program.communicate()


@pytest.fixture
def save(tmp_path):
    """Writes what the viewer reads of a run, and returns its folder."""

    def saved(run, name="run"):
        folder = tmp_path / name
        folder.mkdir(parents=True)
        write_data(folder / "run.npz", run, folder, [])
        (folder / "report.json").write_text(json.dumps(run.fit.report))
        return folder

    return saved
