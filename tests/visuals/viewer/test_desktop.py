"""Where no window can open, the command says what to do."""

import os
import subprocess
import sys

import pytest

from fitmesh.errors import InputError
from fitmesh.visuals.viewer import desktop
from visuals.made_runs import fox_run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def refusal(folder, **environment):
    command = [sys.executable, "-m", "fitmesh", "view", str(folder)]
    done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True, timeout=90)
    assert done.returncode == 2 and "Traceback" not in done.stderr and "report.html" in done.stderr, done.stderr
    return done.stderr


def test_without_a_display(save):
    assert "DISPLAY is not set" in refusal(save(fox_run()), DISPLAY="")


@pytest.mark.usefixtures("screens")
def test_with_a_display_that_does_not_answer(save):
    assert "DISPLAY=nonsense does not answer" in refusal(save(fox_run()), DISPLAY="nonsense")


def test_with_a_display_that_has_no_opengl(save, screens):
    assert "OpenGL" in refusal(save(fox_run()), DISPLAY=screens("-extension", "GLX"))


def test_with_a_broken_system_library(save, screens, tmp_path):
    for name in ("libGL.so.1", "libEGL.so.1"):
        (tmp_path / name).touch()
    message = refusal(save(fox_run()), DISPLAY=screens(), LD_LIBRARY_PATH=str(tmp_path))
    assert "GL.so.1" in message and "apt install" in message


def test_without_open3d(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")  # Where there is always a display.
    monkeypatch.setitem(sys.modules, "open3d", None)
    with pytest.raises(InputError, match=r"pip install .*\[viewer\]"):
        desktop.load_open3d()
