"""A label map as a target: the surface of the labels that were asked for, in millimetres."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.io.landmarks.point_list import folded
from fitmesh.io.reading import optional_library, refusal, refusing_malformed
from fitmesh.io.shape_file import ShapeFile
from fitmesh.io.terminal import first_few
from fitmesh.io.volumes import READERS, Segment, Volume

# An image is grey if it has more values than the first, and more than the second share of its voxels differ from the
# next. A label map changes only at its surfaces.
_FEW_VALUES, _RESTLESS = 16, 0.25
_ROUNDING = 0.05  # NIfTI's scaling leaves whole numbers a little off.
_HOLLOW = 0.05  # Smaller cavities, as a share of the volume, are specks that are not worth a warning.
_GREY = "this is a grey-value image, not a label map. Segment it first, for example in 3D Slicer."


class SegmentationFile(ShapeFile):
    def __init__(self, path: Path, label: Any = None) -> None:
        super().__init__(path)
        with refusing_malformed(path, "NIfTI" if self.suffix == ".nii" else "NRRD"):
            volume = READERS[self.suffix](path)
            self._check(volume)
            layers = [self._whole_numbers(layer) for layer in volume.layers]
            mask = np.zeros_like(layers[0], bool)
            for segment in self._chosen(label, self._present(volume, layers), volume.segments):
                mask |= layers[segment.layer] != 0 if segment.value is None else layers[segment.layer] == segment.value
            mask, corner = _cropped(mask, volume)
        optional_library(path, "skimage")
        from fitmesh.geometry.isosurface import isosurface, without_cavities

        solid = without_cavities(mask)
        if (hollow := 1 - np.count_nonzero(mask) / np.count_nonzero(solid)) > _HOLLOW:
            self.warn(f"cavities make up {hollow:.0%} of the label. Only its outer surface is the target.")
        vertices, self.faces = isosurface(solid, volume.affine[:3, :3].T)
        if not len(self.faces):
            raise refusal(path, "the label fills the image's sides, so it has no outer surface.")
        self.vertices, self.space = volume.millimetres * (vertices + (volume.affine @ [*corner, 1])[:3]), volume.space
        self.side_files = {volume.data_file: b""} if volume.data_file else {}
        for note in volume.notes + [f"its unit is {volume.unit}, and the fit's is mm."] * (volume.millimetres != 1):
            self.warn(note)

    def _check(self, volume: Volume) -> None:
        if volume.layers.dtype.kind not in "iuf":
            raise refusal(self.path, "its voxels are colours or vectors, not labels.")
        if min(volume.layers.shape[1:]) < 2:
            raise refusal(self.path, "it is a single slice, and no 3D image.")
        if len(volume.layers) > 1 and not volume.segments:
            raise refusal(self.path, f"it holds {len(volume.layers)} volumes. Save the label map alone.")
        if not np.isfinite(volume.affine).all() or np.linalg.matrix_rank(volume.affine[:3, :3]) < 3:
            raise refusal(self.path, "its header gives the voxels no size or no finite position.")

    def _whole_numbers(self, voxels: np.ndarray) -> np.ndarray:
        if voxels.dtype.kind != "f":
            return voxels
        rounded = np.nan_to_num(np.rint(voxels), copy=False)
        if not any((np.abs(one - other) > _ROUNDING).any() for one, other in zip(voxels.T, rounded.T)):
            return rounded
        # A network's probabilities, or a mask that was resampled, are near 1 in most of what they cover.
        if rounded.min() == 0 and rounded.max() == 1 and np.median(voxels[voxels > 0.1]) > 0.75:
            self.warn("it holds values between 0 and 1. Those above 0.5 were taken as the label.")
            return rounded
        raise refusal(self.path, _GREY)

    def _present(self, volume: Volume, layers: list[np.ndarray]) -> list[Segment]:
        """The segments that have voxels."""
        found = []
        for layer, voxels in enumerate(layers):
            row = voxels.ravel("K")
            runs = np.r_[row[:1], row[1:][row[1:] != row[:-1]]]
            values = np.unique(runs[runs != 0])
            changes = np.count_nonzero((runs[1:] != 0) & (runs[:-1] != 0))
            if len(values) > _FEW_VALUES and (values[0] < -1 or changes > _RESTLESS * np.count_nonzero(row)):
                raise refusal(self.path, _GREY)
            named = [one for one in volume.segments if one.layer == layer and len(values)]
            found += [one for one in named if one.value is None or one.value in values]
            found += [] if volume.segments else [Segment(value, "", layer, value) for value in map(int, values)]
        if not found:
            raise refusal(self.path, "the segmentation is empty: no voxel has a label.")
        return found

    def _chosen(self, label: Any, present: list[Segment], named: list[Segment]) -> list[Segment]:
        listed = first_few([*map(str, present)], 40)
        if label is None and len(present) > 1:
            choice = "its name" if len({one.number for one in present}) < len(present) else "its number"
            advice = f"Choose one by {choice} with label=A, or several with label=[A,B]."
            raise refusal(self.path, f"it has the labels {listed}. {advice}")
        if label is None:
            return present
        chosen = []
        for wanted in label if isinstance(label, list) else [label]:
            meant = [one for one in named or present if folded(one.name) == folded(str(wanted))]
            if isinstance(wanted, int) or not meant:
                meant += [one for one in named or present if str(one.number) == str(wanted) and one not in meant]
            if len(meant) > 1:
                advice = "Give its name."
                advice += f" This one needs quotes: label=\"'{wanted}'\"." * (meant[0].name == str(wanted))
                raise refusal(self.path, f"label={wanted} could be {' or '.join(map(str, meant))}. {advice}")
            if not meant or meant[0] not in present:
                raise refusal(self.path, f"no voxel has the label {wanted}. It has {listed}.")
            chosen += meant
        return chosen


def _cropped(mask: np.ndarray, volume: Volume) -> tuple[np.ndarray, np.ndarray]:
    """The label's box, with a margin wherever the image goes on, and the indices of its first voxel."""
    box = np.array([np.flatnonzero(mask.any(axis=others))[[0, -1]] for others in ((1, 2), (0, 2), (0, 1))])
    affine, extent = volume.whole or (volume.affine, np.c_[[0, 0, 0], np.subtract(mask.shape, 1)])
    margins = np.zeros((3, 2), int)
    for axis, end in np.ndindex(3, 2):
        beyond = np.r_[box.mean(axis=1), 1]
        beyond[axis] = box[axis, end] + 2 * end - 1
        index = np.rint(np.linalg.solve(affine, volume.affine @ beyond)[:3])
        is_stored = 0 <= beyond[axis] < mask.shape[axis]
        margins[axis, end] = is_stored or ((extent[:, 0] <= index) & (index <= extent[:, 1])).all()
    return np.pad(mask[tuple(slice(low, high + 1) for low, high in box)], margins), box[:, 0] - margins[:, 0]
