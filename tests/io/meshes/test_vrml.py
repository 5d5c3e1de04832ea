import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.geometry.surface import area_vectors
from fitmesh.io.meshes import read_file
from io_samples import png, write

CORNERS = np.array([[0, 0, 0], [1, 0, 0], [0, 2, 0]])
FACES = "IndexedFaceSet { coordIndex [0, 1, 2] coord Coordinate { point [0 0 0, 1E0 0 0 # } one\n0 2. 0] } %s }"
SHAPE = "Shape { geometry %s }" % (FACES % "")
PROTO = """PROTO Moved [ field SFVec3f by 0 0 7 exposedField MFNode parts [] eventIn SFBool go ]
    { Transform { translation IS by children IS parts } Sphere {} }"""


def read(folder, text):
    return read_file(write(folder, "a.wrl", f"#VRML V2.0 utf8\n{text}"))


@pytest.mark.parametrize(
    "text, copies",
    [
        (f"DEF A {SHAPE} Transform {{ translation 3 0 0 children USE A }}", [CORNERS, CORNERS + (3, 0, 0)]),
        (f"Transform{{children[{SHAPE}]translation 3 0 0 scale 2 2 2}}", [2 * CORNERS + (3, 0, 0)]),
        (f"Transform {{ center 1 0 0 rotation 0 0 2 3.14159265 children {SHAPE} }}", [(2, 0, 0) - CORNERS]),
        (f"Transform {{ scale 3 1 1 scaleOrientation 0 0 1 1.57079633 children {SHAPE} }}", [CORNERS * (1, 3, 1)]),
        (f"Transform {{ scale -1 1 1 children {SHAPE} }}", [CORNERS[::-1] * (-1, 1, 1)]),
        ("Shape { geometry %s }" % (FACES % "ccw FALSE"), [CORNERS[::-1]]),
        (f"Switch {{ choice DEF A {SHAPE} }} Switch {{ choice [USE A Group {{}}] whichChoice 0 }}", [CORNERS]),
        (f"LOD {{ level [{SHAPE} {SHAPE}] range [9] }}", [CORNERS]),
        (f'DEF T WorldInfo {{ info ["# \\" {{"] }} ROUTE T.a TO T.b EXTERNPROTO P [] ["x"] P {{}} {SHAPE}', [CORNERS]),
        (f"{PROTO} Moved {{ parts Moved {{ by 1 0 0 parts {SHAPE} }} }}", [CORNERS + (1, 0, 7)]),
        ('Transform { translation 0 0 4 children Inline { url "part.wrl" } }', [CORNERS + (0, 0, 4)]),
    ],
    ids=["reuse", "order", "centre", "axes", "mirror", "ccw", "switch", "detail", "others", "prototype", "inline"],
)
def test_a_scene_is_drawn_as_the_specification_says(tmp_path, text, copies):
    write(tmp_path, "part.wrl", f"#VRML V2.0 utf8\n{SHAPE}")
    file = read(tmp_path, text)
    assert file.faces.shape == (len(copies), 3) and np.allclose(file.vertices[file.faces], copies, atol=1e-6)


@pytest.mark.parametrize(
    "solid, size",
    [("Box { size 1 2 3 }", (1, 2, 3)), ("Sphere {}", (2, 2, 2)), ("Cone { bottomRadius 2 height 6 }", (4, 6, 4))],
)
def test_solids_are_centred_upright_and_face_outwards(tmp_path, solid, size):
    file = read(tmp_path, f"Shape {{ geometry {solid} }}")
    assert np.allclose(file.bounds, np.outer([-0.5, 0.5], size), atol=0.02)
    assert (area_vectors(file.vertices, file.faces) * file.vertices[file.faces[:, 0]]).sum(axis=1).min() > 0


def test_colours_and_textures_follow_their_own_indices(tmp_path):
    write(tmp_path, "skin.png", png())
    palette = "color Color { color [1 0 0, 0 0 1] }"
    fields = (
        f"{palette} colorIndex [1 0 1 -1] texCoord TextureCoordinate {{ point [0 0 1 0 0 1] }} texCoordIndex [2 1 0]"
    )
    look = 'appearance Appearance { texture ImageTexture { url ["skin.png"] } }'
    paint = read(tmp_path, f"Shape {{ geometry {FACES % fields} {look} }}").paint()
    assert paint.colours[:, 0].tolist() == [0, 255, 0] and paint.textures == [png()]
    assert paint.uv.tolist() == [[[0, 1], [1, 0], [0, 0]]]
    flat = read(tmp_path, f"Shape {{ geometry {FACES % f'{palette} colorPerVertex FALSE colorIndex 1'} }}").paint()
    assert flat.colours.tolist() == [[0, 0, 255]] * 3


@pytest.mark.parametrize(
    "text, cause",
    [
        (SHAPE[:-1], "cut off"),
        (SHAPE.replace("2]", "3]"), "vertex 3, which is out of range"),
        ("DEF A Group { children USE A }", "damaged"),
        ('Inline { url "gone.wrl" }', "'gone.wrl' was not found"),
        ("Shape { geometry Extrusion {} }", "Extrusion cannot be read"),
    ],
)
def test_what_cannot_be_drawn_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"a.wrl: .*{cause}"):
        read(tmp_path, text)
