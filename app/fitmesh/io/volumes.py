"""NIfTI and NRRD images: their voxels, where those lie, and what 3D Slicer says of its segments."""

from __future__ import annotations

import io
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fitmesh.io.bundle import find_reference
from fitmesh.io.reading import MOST_BYTES, cut_off, file_size, optional_library, read_bytes, refusal
from fitmesh.io.text import decoded

_MILLIMETRES = {"m": 1e3, "meter": 1e3, "cm": 10, "um": 1e-3, "µm": 1e-3, "micron": 1e-3, "microns": 1e-3, "nm": 1e-6}
_DATA_SUFFIXES = (".raw", ".raw.gz", ".raw.bz2", ".txt", ".ascii", ".img", ".nii", ".nii.gz")


class Segment(NamedTuple):
    number: int  # What `label` calls it.
    name: str
    layer: int
    value: int | None  # Of its voxels. None: any but 0.

    def __str__(self) -> str:
        return f"{self.number} ({self.name})" if self.name else str(self.number)


@dataclass
class Volume:
    layers: np.ndarray  # (L,I,J,K)
    affine: np.ndarray  # (4,4) from a voxel's indices to its centre
    space: str
    unit: str
    segments: list[Segment] = field(default_factory=list)
    # 3D Slicer may store only a part of the image. This is the whole one's affine, and its (3,2) range of indices.
    whole: tuple[np.ndarray, np.ndarray] | None = None
    data_file: Path | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def millimetres(self) -> float:
        """In one of its units."""
        return _MILLIMETRES.get(self.unit.lower(), 1)


def read_nifti(path: Path) -> Volume:
    head, nibabel = read_bytes(path, 540), optional_library(path, "nibabel")
    kinds = [kind for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image) if kind.header_class.may_contain_header(head)]
    if not kinds:
        raise refusal(path, "it does not start with a NIfTI header.")
    # nibabel.load would respell a suffix of mixed case.
    image = kinds[0].from_file_map(kinds[0].make_file_map({"image": str(path)}), mmap=False)
    header, stored = image.header, image.dataobj
    if stored.offset + math.prod(stored.shape) * stored.dtype.itemsize > file_size(path):
        raise cut_off(path, f"{math.prod(stored.shape):,} voxels")
    voxels = np.asarray(stored).reshape(*(*stored.shape, 1, 1)[:3], -1, order="F")
    volume = Volume(np.moveaxis(voxels, 3, 0), image.affine, "RAS", header.get_xyzt_units()[0])
    if not header["sform_code"] and not header["qform_code"]:
        volume.affine, volume.space = np.diag([*header["pixdim"][1:4], 1.0]), "LPS"
        volume.notes.append("it has no sform or qform, so its axes were taken as LPS. Left and right may be swapped.")
    elif header["qform_code"] and np.abs(header.get_qform() - image.affine).max() > header["pixdim"][1:4].min() / 10:
        volume.notes.append("its sform and qform differ. The sform was used.")
    return volume


def read_nrrd(path: Path) -> Volume:
    nrrd = optional_library(path, "nrrd")
    head, *body = re.split(rb"\r?\n\r?\n", read_bytes(path), maxsplit=1)
    header, data_file = nrrd.read_header(re.split(r"\r?\n", decoded(head))), None  # It would drop accents from bytes.
    if (count := math.prod(map(int, header["sizes"]))) > MOST_BYTES:
        raise refusal(path, f"it has {count:,} voxels, and the limit is {MOST_BYTES:,}.")
    if name := header.pop("datafile", header.get("data file")):
        if not (data_file := find_reference(path.parent, name, _DATA_SUFFIXES)):
            raise refusal(path, f"its data file {name[:200]!r} was not found, or is no .raw or .raw.gz file.")
        header["data file"] = str(data_file.absolute())
    voxels, notes = nrrd.read_data(header, io.BytesIO(b"".join(body))), []

    if "space directions" in header:
        directions = np.asarray(header["space directions"], float)
        spatial = np.flatnonzero(np.isfinite(directions).all(axis=1))[:3]
        axes = directions[spatial, :3]
    else:
        spacings = np.asarray(header.get("spacings", [1.0] * voxels.ndim))
        spatial = np.flatnonzero(np.isfinite(spacings))[:3]
        axes = np.diag(spacings[spatial])
        notes += ["it gives no voxel size, so that was taken as 1."] * ("spacings" not in header)
    if axes.shape != (3, 3):
        raise refusal(path, "it is no 3D image.")
    layers = np.moveaxis(voxels, spatial, (-3, -2, -1)).reshape(-1, *np.take(voxels.shape, spatial))
    affine = np.vstack([np.c_[axes.T, header.get("space origin", np.zeros(3))[:3]], [0, 0, 0, 1]])
    system = re.sub(r"([a-z])[a-z]+-", r"\1", header.get("space", "").lower())[:3]
    affine[0] *= -1 if system == "las" else 1  # No mesh can say that it is left-handed.
    space, unit = "RAS" if system in ("ras", "las") else "LPS", header.get("space units", header.get("units", []))
    return Volume(layers, affine, space, "".join(unit[-1:]), _segments(header), _whole(header, space), data_file, notes)


def _segments(header: dict[str, Any]) -> list[Segment]:
    """Before 3D Slicer 4.11, each had a layer to itself and no value."""
    found = []
    for place in sorted({int(match[1]) for key in header if (match := re.match(r"Segment(\d+)_", key))}):
        name, layer, value = (header.get(f"Segment{place}_{key}") for key in ("Name", "Layer", "LabelValue"))
        found.append(
            Segment(int(value or place + 1), name or "", int(layer or place * (not value)), value and int(value))
        )
    return found


def _whole(header: dict[str, Any], space: str) -> tuple[np.ndarray, np.ndarray] | None:
    found = re.search(
        r"Reference image geometry\|((?:[^;|]+;){22})", header.get("Segmentation_ConversionParameters", "")
    )
    if not found:
        return None
    numbers, sign = np.array(found[1].split(";")[:22], float), 1 if space == "RAS" else -1
    return np.diag([sign, sign, 1, 1]) @ numbers[:16].reshape(4, 4), numbers[16:].reshape(3, 2)


READERS = {".nii": read_nifti} | dict.fromkeys((".nrrd", ".nhdr", ".seg.nrrd", ".seg.nhdr"), read_nrrd)
