"""Finds out whether a window can open, and says what to do where it cannot."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

from fitmesh.errors import InputError

LIBRARIES = "sudo apt install libegl1 libgl1 libgl1-mesa-dri libx11-6 libudev1 libusb-1.0-0 libidn2-0 libgomp1"
INSTALL = 'In the fit-mesh checkout, run: pip install ".[viewer]"'


def no_window(cause: str) -> InputError:
    return InputError(f"{cause}\nA run's report.html shows the fit in any browser, without the viewer.")


def load_open3d() -> Any:
    """Open3D, once it is known that it has a display to draw on."""
    if sys.platform == "linux":
        _check_display()
        os.environ["XDG_SESSION_TYPE"] = "x11"  # Open3D cannot draw on Wayland, but can through XWayland.
    try:
        import open3d
    except ModuleNotFoundError as problem:
        raise no_window(f"The viewer needs Open3D ({problem}). {INSTALL}") from None
    except (ImportError, OSError) as problem:
        raise _missing_library(f"Open3D is installed but does not load ({problem}).") from None
    if not hasattr(open3d.visualization.VisualizerWithKeyCallback, "register_mouse_button_callback"):
        raise no_window(f"The viewer needs Open3D 0.19 or newer, and this is {open3d.__version__}. {INSTALL}")
    return open3d


def _check_display() -> None:
    """Without a display Open3D may open a window that nobody can see or close, so X is asked first."""
    name = os.environ.get("DISPLAY")
    advice = "Run this on a desktop, or over VNC."
    if not name:
        raise no_window(f"The viewer needs a display, and DISPLAY is not set. {advice}")
    try:
        x11 = ctypes.CDLL("libX11.so.6")
    except OSError as problem:
        raise _missing_library(f"The viewer needs X11 ({problem}).") from None
    x11.XOpenDisplay.restype = ctypes.c_void_p
    display = x11.XOpenDisplay(None)
    if not display:
        raise no_window(f"The viewer needs a display, and DISPLAY={name} does not answer. {advice}")
    x11.XCloseDisplay(ctypes.c_void_p(display))


def _missing_library(cause: str) -> InputError:
    return no_window(f"{cause} A system library is probably missing. On Debian or Ubuntu, run: {LIBRARIES}")
