"""The Open3D viewer. Open3D itself is imported only when a window opens."""

from fitmesh.visuals.viewer.browsing import view
from fitmesh.visuals.viewer.live import Live
from fitmesh.visuals.viewer.painting import paint
from fitmesh.visuals.viewer.picking import pick

__all__ = ["Live", "paint", "pick", "view"]
