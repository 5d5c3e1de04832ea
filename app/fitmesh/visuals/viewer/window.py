"""An Open3D window: a panel of text on the left, shapes on the right, and the user's keys and clicks as events.

Open3D's classic window has no text, and one camera. So that camera is fixed, with one unit to a pixel. Shapes are
turned and lit before they are handed over, which lets two turn independently, and the panel is a textured rectangle.
"""

from __future__ import annotations

import functools
import json
import time
from dataclasses import dataclass
from typing import Any, Union

import numpy as np
from PIL import Image

from fitmesh.visuals.render import Camera, Layer, lit_vertices
from fitmesh.visuals.viewer.desktop import LIBRARIES, load_open3d, no_window

WIDTH, HEIGHT, PANEL = 1280, 800, 340  # Pixels.
IDLE = 0.015  # Seconds to sleep when nothing happens.
SLIP = 4  # A pointer that moves further than this many pixels while it is pressed drags, and does not click.
KEY_NAMES = {  # By GLFW's codes, in which letters are their capitals.
    **{code: chr(code) for code in range(33, 97)},
    **dict(enumerate(["Esc", "Enter", "Tab", "Backspace", "Insert", "Delete", "Right", "Left", "Down", "Up"], 256)),
    32: "Space",
}
RECTANGLE = np.array([(0, 2, 1), (1, 2, 3)], np.int32)


@dataclass(frozen=True)
class Key:
    name: str
    at: np.ndarray  # The pointer, in pixels from the top left of the area beside the panel.


@dataclass(frozen=True)
class Click:
    at: np.ndarray


@dataclass(frozen=True)
class Drag:
    at: np.ndarray  # Where it began.
    by: np.ndarray
    turning: bool  # The left button with no modifier; anything else moves the view.


@dataclass(frozen=True)
class Scroll:
    at: np.ndarray
    steps: float


@dataclass(frozen=True)
class Resize:
    pass


Event = Union[Key, Click, Drag, Scroll, Resize]


@dataclass(frozen=True)
class Pane:
    """Layers seen through a camera whose picture begins `left` pixels from the panel."""

    layers: list[Layer]
    camera: Camera
    left: int = 0


class Window:
    def __init__(self) -> None:
        self._open3d = load_open3d()
        self._open3d.utility.set_verbosity_level(self._open3d.utility.VerbosityLevel.Error)
        self._window = self._open3d.visualization.VisualizerWithKeyCallback()
        if not self._window.create_window("fit-mesh", WIDTH, HEIGHT, 40, 40):
            raise no_window(
                "Open3D could not open a window: the display offers no OpenGL 3.3. Use a desktop or VNC instead of "
                f"'ssh -X', or install a driver. On Debian or Ubuntu, run: {LIBRARIES}"
            )
        self.is_open = True
        options = self._window.get_render_option()
        options.light_on, options.mesh_show_back_face = False, True
        self._shown: dict[str, list[Any]] = {"panel": [], "shapes": []}
        self._events: list[Event] = []
        self._pointer = np.zeros(2)
        self._pressed: Drag | None = None
        for code, name in KEY_NAMES.items():  # All of them, or Open3D's own keys would move the fixed camera.
            self._window.register_key_action_callback(code, functools.partial(self._on_key, name))
        self._window.register_mouse_move_callback(self._on_move)
        self._window.register_mouse_button_callback(self._on_button)
        self._window.register_mouse_scroll_callback(self._on_scroll)
        self._aim(WIDTH, HEIGHT)
        self._density = max(round(self._measure()[0] / WIDTH), 1)  # A Retina screen has 2 pixels to the pointer's 1.

    @property
    def area(self) -> tuple[int, int]:
        """The width and height beside the panel."""
        return max(self._size[0] - PANEL, 40), self._size[1]

    def events(self, wait: bool = True) -> list[Event]:
        """Shows what was drawn and returns what the user did since the last call. Q and Esc close the window."""
        if self.is_open and not self._window.poll_events():
            self.close()
        events, self._events = self._events, []
        if any(isinstance(event, Key) and event.name in ("Q", "Esc") for event in events):
            self.close()
        if self.is_open and (size := tuple(side // self._density for side in self._measure())) != self._size:
            self._aim(*size)
            events.append(Resize())
        if wait and not events:
            time.sleep(IDLE)
        return events

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._window.destroy_window()

    def show_panel(self, image: Image.Image) -> None:
        width, height = image.size
        corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)], float)
        mesh = self._mesh(np.column_stack([corners * (width, -height), np.full(4, 2.0 * height)]), RECTANGLE)
        mesh.triangle_uvs = self._open3d.utility.Vector2dVector(corners[RECTANGLE.ravel()])
        mesh.triangle_material_ids = self._open3d.utility.IntVector([0, 0])
        mesh.textures = [self._open3d.geometry.Image(np.array(image))]
        self._replace("panel", [mesh])

    def cloud_normals(self, points: np.ndarray) -> np.ndarray:
        """Up to their sign."""
        cloud = self._open3d.geometry.PointCloud(self._open3d.utility.Vector3dVector(points.astype(float)))
        cloud.estimate_normals(self._open3d.geometry.KDTreeSearchParamKNN(16))
        return np.array(cloud.normals)

    def show(self, *panes: Pane, point_size: float = 2.0) -> None:
        if self.is_open:
            self._window.get_render_option().point_size = point_size
        self._replace(
            "shapes", [self._shape(layer, pane) for pane in panes for layer in pane.layers if layer.points.size]
        )

    def _shape(self, layer: Layer, pane: Pane) -> Any:
        width, depth = pane.camera.size[0], 4 * pane.camera.zoom
        if len(layer.faces):
            points, colours = lit_vertices(layer, pane.camera)
        else:  # A cloud's far side is darker, which gives it depth.
            points = pane.camera.pixels(layer.points)
            colours = np.clip(0.9 + 4 * points[:, 2:] / depth, 0.5, 1) * layer.colours
            inside = (points[:, 0] > 0) & (points[:, 0] < width)
            points, colours = points[inside], colours[inside]
        x, y, z = points.T.astype(float)
        # Clipping x keeps a zoomed shape in its own pane; z is squeezed in between the camera's limits.
        world = np.column_stack([np.clip(x, 0, width) + PANEL + pane.left, -y, np.tanh(z / depth) * self._size[1]])
        colours = self._open3d.utility.Vector3dVector(np.minimum(colours.astype(float) / 255, 1))
        if len(layer.faces):
            shape = self._mesh(world, layer.faces)
            shape.vertex_colors = colours
        else:
            shape = self._open3d.geometry.PointCloud(self._open3d.utility.Vector3dVector(world))
            shape.colors = colours
        return shape

    def _mesh(self, points: np.ndarray, faces: np.ndarray) -> Any:
        utility = self._open3d.utility
        return self._open3d.geometry.TriangleMesh(
            utility.Vector3dVector(points), utility.Vector3iVector(np.ascontiguousarray(faces, np.int32))
        )

    def _replace(self, group: str, geometries: list[Any]) -> None:
        if self.is_open:
            for geometry in self._shown[group]:
                self._window.remove_geometry(geometry, reset_bounding_box=False)
            for geometry in geometries:
                self._window.add_geometry(geometry, reset_bounding_box=False)
            self._shown[group] = geometries
            self._window.update_renderer()

    def _aim(self, width: int, height: int) -> None:
        """A field of view of 5 degrees is Open3D's way to say orthographic."""
        self._size = (width, height)
        camera = {
            "boundingbox_min": [0, 0, 0],
            "boundingbox_max": [height] * 3,
            "field_of_view": 5.0,
            "front": [0, 0, 1],
            "lookat": [width / 2, -height / 2, 0],
            "up": [0, 1, 0],
            "zoom": 0.5,
        }
        header = {
            "class_name": "ViewTrajectory",
            "version_major": 1,
            "version_minor": 0,
            "is_loop": False,
            "interval": 1,
        }
        self._window.set_view_status(json.dumps({**header, "trajectory": [camera]}))

    def _measure(self) -> tuple[int, int]:
        """Open3D tells the window's size only as part of a perspective camera."""
        control = self._window.get_view_control()
        control.change_field_of_view(1)
        lens = control.convert_to_pinhole_camera_parameters().intrinsic
        control.change_field_of_view(-1)
        return max(lens.width, 2), max(lens.height, 2)

    # Open3D's callbacks. They return whether it should read the geometry again.

    def _on_key(self, name: str, _: Any, action: int, modifiers: int) -> bool:
        if action == 1 or (action == 2 and name in ("Left", "Right")):  # Pressed, or held.
            self._events.append(Key(name, self._pointer))
        return False

    def _on_move(self, _: Any, x: float, y: float) -> bool:
        before, self._pointer = self._pointer, np.array([x - PANEL, y])
        if self._pressed:
            by = self._pointer - before
            self._events.append(Drag(self._pressed.at, by, self._pressed.turning))
            self._pressed = Drag(self._pressed.at, self._pressed.by + np.abs(by), self._pressed.turning)
        return False

    def _on_button(self, _: Any, button: int, action: int, modifiers: int) -> bool:
        if not action and self._pressed and self._pressed.turning and self._pressed.by.max() <= SLIP:
            self._events.append(Click(self._pointer))
        self._pressed = Drag(self._pointer, np.zeros(2), button == 0 and not modifiers & 0b11) if action else None
        return False

    def _on_scroll(self, _: Any, sideways: float, steps: float) -> bool:
        self._events.append(Scroll(self._pointer, steps))
        return False
