"""Label maps are read in millimetres, in their own coordinate system."""

import gzip
import sys

import numpy as np
import pytest
import trimesh

from fitmesh import InputError
from fitmesh.io.inputs import read_source
from fitmesh.io.meshes import read_file
from label_maps import AXES, ORIGIN, SHAPE, ball, off_the_ball, two_balls, write_nifti, write_nrrd, write_segments

nibabel, nrrd, _ = map(pytest.importorskip, ("nibabel", "nrrd", "skimage"))
FLIP = np.array([-1, -1, 1])


def read(path, label=None):
    return read_file(path, is_scan=True, label=label)


def is_ball(file, label):
    return off_the_ball(file.vertices * (FLIP if file.space == "RAS" else 1), label).max() < 0.7


def is_closed(file):
    return trimesh.Trimesh(file.vertices, file.faces, process=False).is_watertight


def in_space(name, signs):
    return {"space": name, "space__directions": AXES * signs, "space__origin": ORIGIN * signs}


@pytest.mark.parametrize(
    ("name", "fields", "space"),
    [
        ("a.nrrd", {}, "LPS"),
        ("a.NRRD", {"encoding": "raw"}, "LPS"),
        ("a.nrrd", {"encoding": "ascii"}, "LPS"),
        ("a.nrrd", {"encoding": "bzip2"}, "LPS"),
        ("a.nhdr", {}, "LPS"),
        ("a.nrrd", in_space("right-anterior-superior", FLIP), "RAS"),
        ("a.nrrd", in_space("LAS", [1, -1, 1]), "RAS"),
        ("a.nrrd", in_space("LPS", 1000) | {"space__units": ["um"] * 3}, "LPS"),
        ("a.nii", {}, "RAS"),
        ("a.Nii.GZ", {}, "RAS"),
        ("a.nii.gz", {"unit": "meter", "scale": 1e-3}, "RAS"),
    ],
)
def test_a_label_lies_where_its_header_says(tmp_path, name, fields, space):
    written = (write_nifti if "nii" in name.lower() else write_nrrd)(tmp_path / name.lower(), two_balls(), **fields)
    file = read(written.rename(tmp_path / name), 2)
    assert file.shape.space == space and is_ball(file, 2) and is_closed(file)
    assert trimesh.Trimesh(file.vertices, file.faces).volume > 0
    assert len(file.warnings) == any("unit" in key for key in fields)
    assert [path.name for path in file.side_files] == ["a.raw.gz"] * (name == "a.nhdr")


def test_one_label_needs_no_choice_and_several_can_be_joined(tmp_path):
    assert is_ball(read(write_nifti(tmp_path / "a.nii", 255 * ball(2)[..., None].astype(np.float32))), 2)
    vertices = read(write_nrrd(tmp_path / "a.nrrd", two_balls()), [1, 2]).vertices
    near = np.array([off_the_ball(vertices, label) < 0.7 for label in (1, 2)])
    assert near.any(axis=0).all() and near.sum(axis=1).min() > 300


def test_a_nrrd_with_only_spacings_is_scaled_by_them(tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), two_balls(), {"spacings": [1, 1.2, 3]})
    assert np.ptp(read(tmp_path / "a.nrrd", 1).vertices, axis=0) == pytest.approx(20, abs=1)


def test_probabilities_are_split_at_a_half(tmp_path):
    file = read(write_nifti(tmp_path / "a.nii", 0.6 * ball(2) + 0.37 * ball(2, 8.5)))
    assert is_ball(file, 2) and "above 0.5" in file.warnings[0]


def test_a_hollow_label_gives_its_outer_surface_and_says_so(tmp_path):
    file = read(write_nrrd(tmp_path / "a.nrrd", np.uint8(ball(1) & ~ball(1, 6))))
    assert is_ball(file, 1) and "cavities" in file.warnings[0]


def test_a_nifti_without_orientation_or_with_two_says_so(tmp_path):
    image = nibabel.load(write_nifti(tmp_path / "a.nii", two_balls()))
    image.set_qform(np.diag([1, 1.2, 3, 1]), code=1, update_affine=False)
    image.to_filename(tmp_path / "both.nii")
    assert is_ball(file := read(tmp_path / "both.nii", 2), 2) and "differ" in file.warnings[0]
    nibabel.Nifti1Image(two_balls(), None).to_filename(tmp_path / "none.nii")
    assert "Left and right may be swapped" in read(tmp_path / "none.nii", 2).warnings[0]


def test_slicers_overlapping_segments_are_chosen_by_name_or_by_a_number_that_only_one_has(tmp_path):
    segments = [("Fémur, left", 0, 1), ("Patella", 0, 2), ("Head", 1, 1), ("Empty", 1, 3)]
    path = write_segments(tmp_path / "a.seg.nrrd", [two_balls(), ball(1, 5)], segments)
    assert is_ball(read(path, "fémur, left"), 1) and is_ball(read(path, 2), 2)
    assert np.ptp(read(path, "Head").vertices, axis=0) == pytest.approx(10, abs=1)
    for label, cause in (None, r"2 \(Patella\).* by its name"), (1, "could be .*left.* or .*Head"), (3, "no voxel"):
        with pytest.raises(InputError, match=cause):
            read(path, label)


def test_segments_of_an_older_slicer_have_a_layer_each(tmp_path):
    assert is_ball(read(write_segments(tmp_path / "a.seg.nrrd", [ball(1), ball(2)], [("A",), ("B",)]), 2), 2)


@pytest.mark.parametrize(("last_slice", "closed"), [(9, True), (7, False)])
def test_a_cropped_segmentation_is_open_only_where_its_whole_image_ends(tmp_path, last_slice, closed):
    low, high = np.argwhere(ball(1)).min(axis=0), np.argwhere(ball(1)).max(axis=0)
    matrix = np.vstack([np.c_[AXES.T, ORIGIN] * FLIP[:, None], [0, 0, 0, 1]])
    geometry = "".join(f"{number};" for number in [*matrix.ravel(), 0, 43, 0, 21, 0, last_slice])
    path = write_segments(
        tmp_path / "a.seg.nrrd",
        ball(1)[tuple(map(slice, low, high + 1))],
        [("A", 0, 1)],
        space__origin=ORIGIN + low @ AXES,
        Segmentation_ConversionParameters=f"Joint smoothing|0|&Reference image geometry|{geometry}|Image&",
    )
    assert is_ball(file := read(path), 1) and is_closed(file) == closed


@pytest.mark.parametrize(
    ("voxels", "label", "cause"),
    [
        (two_balls(), None, "the labels 1.* 2.*label="),
        (two_balls(), 3, "no voxel has the label 3"),
        (two_balls(), "Femur", "no voxel has the label Femur"),
        (0 * two_balls(), None, "empty"),
        (0 * two_balls() + 1, None, "no outer surface"),
        (two_balls()[:, :, 4:5], 1, "single slice"),
        (np.random.default_rng(0).integers(200, size=SHAPE, dtype=np.int16), 1, "grey-value"),
        (np.random.default_rng(0).random(SHAPE), None, "grey-value"),
    ],
)
@pytest.mark.parametrize(("name", "write"), [("a.nii.gz", write_nifti), ("a.nrrd", write_nrrd)])
def test_what_is_no_usable_label_is_refused(tmp_path, name, write, voxels, label, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(write(tmp_path / name, voxels), label)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.nhdr"])
def test_a_damaged_file_is_refused(tmp_path, name):
    path = (write_nifti if "nii" in name else write_nrrd)(tmp_path / name, two_balls())
    whole = path.read_bytes()
    for data in b"", whole[:100], whole[:-30], b"text\n\n", gzip.compress(b"text"):
        path.write_bytes(data)
        with pytest.raises(InputError, match=name):
            read(path, 1)


def test_a_label_map_is_no_source_and_names_the_extra_that_it_needs(tmp_path, monkeypatch):
    path = write_nrrd(tmp_path / "a.nrrd", two_balls())
    with pytest.raises(InputError, match="only be a target"):
        read_source(path)
    for library in "skimage", "nrrd":
        monkeypatch.setitem(sys.modules, library, None)
        with pytest.raises(InputError, match=rf"fit-mesh\[formats\].*{library}"):
            read(path, 1)
