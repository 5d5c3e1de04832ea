import numpy as np
import pytest
import trimesh

from fitmesh import InputError
from fitmesh.io.bundle import Bundle
from fitmesh.io.colours import Palette
from fitmesh.io.inputs import read_source
from fitmesh.io.maps import bake_maps
from fitmesh.io.meshes import read_file
from fitmesh.io.meshes.ply import new_ply
from fitmesh.io.shape_file import Paint
from fitmesh.runs.publishing import write_files
from io_samples import MESHES, glb, gltf_parts, grid, npy, png, rows, write


def colour_of(points):
    return np.rint(np.stack([250 * points[..., 0], 250 * points[..., 1], 40 + 0 * points[..., 0]], axis=-1))


def scan(tmp_path, kind):
    """The square in `colour_of`. Its texture is laid out a quarter turned."""
    vertices, faces = grid(120 if kind in ("npy", "ply") else 2)
    uv = np.c_[vertices[:, 1], 1 - vertices[:, 0]]
    down, across = (np.mgrid[:64, :64] + 0.5) / 64
    write(tmp_path, "scan.png", png(colour_of(np.dstack([down, across])).astype(np.uint8)))
    write(tmp_path, "scan.mtl", "newmtl other\nnewmtl scan\nmap_Kd scan.png\n")
    wedges = "ply\nformat ascii 1.0\ncomment TextureFile scan.png\nelement vertex 4\n"
    wedges += rows(list("xyz"), prefix="property float ") + "element face 2\n"
    wedges += "property list uchar int vertex_indices\nproperty list uchar float texcoord\nend_header\n"
    corners = [[f"{k}/{k}" for k in face] for face in faces + 1]
    head, flipped = "mtllib scan.mtl\nusemtl scan\n", uv * (1, -1) + (0, 1)
    content = {
        "npy": lambda: npy(np.c_[vertices, colour_of(vertices)]),
        "ply": lambda: new_ply(vertices, faces, colour_of(vertices)),
        "obj": lambda: head + rows(vertices, prefix="v ") + rows(uv, prefix="vt ") + rows(corners, prefix="f "),
        "glb": lambda: glb(*gltf_parts(mesh=(vertices, None, faces, vertices + 1, flipped), image="scan.png")),
        "wedges.ply": lambda: wedges + rows(vertices) + rows([3, 3], faces, [6, 6], uv[faces]),
    }
    return read_file(write(tmp_path, f"scan.{kind}", content[kind]()))


VERTICES, FACES = grid(6)
LAYOUT = (0.1 + 0.7 * VERTICES[:, 1::-1])[FACES]  # Mirrored, with a margin.


def coloured_by(target, layout):
    source = read_source((VERTICES, FACES))
    return bake_maps(["colour"], source, layout, VERTICES, False, target.shape, Palette(target), 128)


@pytest.mark.parametrize("kind", ["npy", "ply", "obj", "glb", "wedges.ply"])
def test_colours_reach_the_vertices_and_the_sources_own_layout(tmp_path, kind):
    colours, warnings = coloured_by(scan(tmp_path, kind), Paint(uv=LAYOUT))
    bundle = Bundle(tmp_path / "fit", ())
    write_files(tmp_path / "fit", colours.files(VERTICES, FACES, bundle) | bundle.files)
    coloured, textured = (
        trimesh.load(tmp_path / "fit" / name, process=False) for name in ("coloured.ply", "textured.obj")
    )
    assert np.abs(coloured.visual.vertex_colors[:, :3] - colour_of(VERTICES)).max() <= 3 and not warnings
    assert np.allclose(textured.visual.uv[textured.faces], LAYOUT)
    assert np.abs(textured.visual.to_color().vertex_colors[:, :3] - colour_of(textured.vertices)).max() <= 4
    assert colours.images["texture"][:, :, 2].min() == 40  # No texel is left black.


def test_materials_and_tiles_that_overlap_get_an_image_each(tmp_path):
    target, half = scan(tmp_path, "obj"), np.arange(len(FACES)) // (len(FACES) // 2)
    same = np.tile(LAYOUT[half == 0], (2, 1, 1))

    def pages(layout):
        colours, warnings = coloured_by(target, layout)
        return list(colours.images), ["overlap" in warning for warning in warnings]

    assert pages(Paint(uv=LAYOUT, materials=half)) == (["texture"], [])
    assert (
        pages(Paint(uv=same, materials=half))
        == pages(Paint(uv=same + half[:, None, None]))
        == (["texture-1", "texture-2"], [])
    )
    assert pages(Paint(uv=same)) == (["texture"], [True])


def test_a_source_without_a_layout_gets_vertex_colours_and_a_warning(tmp_path):
    colours, warnings = coloured_by(scan(tmp_path, "obj"), Paint())
    assert list(colours.files(VERTICES, FACES, Bundle(tmp_path, ()))) == ["coloured.ply"]
    assert "no texture coordinates" in warnings[0]


def test_a_target_without_colours_is_refused_with_the_reason(tmp_path):
    with pytest.raises(InputError, match="a.stl: colours were asked for"):
        Palette(read_file(write(tmp_path, "a.stl", MESHES["binary.stl"])))
    target = scan(tmp_path, "obj")
    write(tmp_path, "scan.png", png()[:50])
    with pytest.raises(InputError, match="cannot be decoded"):
        Palette(target)
