"""Label maps of shapes whose true surface is known, on oblique axes with thick slices."""

import numpy as np
from scipy.spatial.transform import Rotation

AXES = np.array([[1.0], [1.2], [3]]) * Rotation.from_rotvec([0.3, -0.2, 0.4]).as_matrix()
ORIGIN, SHAPE = np.array([-40.0, 75, 210]), (44, 22, 10)
CENTRES = {1: ORIGIN + [11.3, 10.4, 4.4] @ AXES, 2: ORIGIN + [33.2, 10.7, 4.7] @ AXES}  # In LPS.
RADII = {1: 10.0, 2: 8.0}


def ball(label, radius=None):
    points = ORIGIN + np.moveaxis(np.indices(SHAPE), 0, -1) @ AXES
    return np.linalg.norm(points - CENTRES[label], axis=-1) < (radius or RADII[label])


def two_balls():
    return (ball(1) + 2 * ball(2)).astype(np.uint8)


def off_the_ball(vertices, label):
    return np.abs(np.linalg.norm(vertices - CENTRES[label], axis=1) - RADII[label])


def write_nrrd(path, voxels, **fields):
    import nrrd

    directions = np.vstack([np.full((voxels.ndim - 3, 3), np.nan), AXES])
    header = {"space": "left-posterior-superior", "space directions": directions, "space origin": ORIGIN}
    nrrd.write(str(path), voxels, header | {key.replace("__", " "): value for key, value in fields.items()})
    return path


def write_nifti(path, voxels, unit="mm", scale=1.0):
    import nibabel

    affine = np.vstack([np.c_[AXES.T, ORIGIN] * scale * [[-1], [-1], [1]], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(voxels, affine)
    image.header.set_xyzt_units(unit)
    image.to_filename(path)
    return path


def write_segments(path, layers, segments, **fields):
    """As 3D Slicer does. Each segment is a name, a layer and a value."""
    for place, segment in enumerate(segments):
        fields |= {f"Segment{place}_{key}": str(one) for key, one in zip(("Name", "Layer", "LabelValue"), segment)}
    names = {f"NAME{place}": segment[0] for place, segment in enumerate(segments)}
    fields |= {f"Segment{place}_Name": stand_in for place, stand_in in enumerate(names)}
    data = write_nrrd(path, np.array(layers, np.uint8), **fields).read_bytes()
    for stand_in, name in names.items():  # pynrrd writes only ASCII.
        data = data.replace(stand_in.encode(), name.encode(), 1)
    path.write_bytes(data)
    return path
