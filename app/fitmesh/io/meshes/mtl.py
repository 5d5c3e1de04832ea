"""The material files of an OBJ, and the textures that they name."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fitmesh.io.bundle import Bundle, find_reference
from fitmesh.io.shape_file import ShapeFile
from fitmesh.io.text import as_utf8

_STATEMENT = re.compile(
    rb"(?:^|(?<=\r))[ \t]*(newmtl|map_\w+|bump|disp|decal|refl|norm)[ \t]+([^\r\n]*[^\s])",
    re.IGNORECASE | re.MULTILINE,
)
# What may stand before a texture's name, such as "-bm 0.5", "-s 2 2 1" or "-clamp on".
_OPTIONS = re.compile(rb"(?:-(?:imfchan|type)\s+\S+\s+|-[a-zA-Z]+\s+(?:(?:[-+.\d][-+.\deE]*|on|off)\s+)*)*")


@dataclass(frozen=True)
class _Texture:
    material: str
    key: bytes
    span: tuple[int, int]  # Of its name in the material file.
    reference: str
    place: str  # Its path from the mesh's folder.
    content: bytes


class Library:
    def __init__(self, mesh: ShapeFile, reference: str, path: Path) -> None:
        self.reference, self._place = reference, mesh.place_of(path)
        self._data, self._encoding = as_utf8(mesh.read_side_file(path))
        self._textures: list[_Texture] = []
        material = ""
        for statement in _STATEMENT.finditer(self._data):
            key = statement[1].lower()
            if key == b"newmtl":
                material = " ".join(statement[2].decode().partition("#")[0].split())
                continue
            options = _OPTIONS.match(statement[2])
            start = statement.start(2) + (options.end() if options else 0)
            spelled = re.split(rb"\s#", self._data[start : statement.end(2)])[0].rstrip()
            name = spelled.decode()
            if key != b"map_aat" and (found := mesh.read_texture(name, path.parent)):  # map_aat is a switch.
                self._textures.append(_Texture(material, key, (start, start + len(spelled)), name, *found))

    def images(self) -> Iterator[tuple[str, bytes]]:
        """Each material's name and colour texture."""
        return ((texture.material, texture.content) for texture in self._textures if texture.key == b"map_kd")

    def add_to(self, bundle: Bundle) -> str:
        """Adds itself and its textures, and returns the path that it got."""
        names = [bundle.add(texture.place, texture.content) for texture in self._textures]
        folder = posixpath.dirname(self._place) if bundle.is_free(self._place) else ""
        pieces, done = [], 0
        for texture, name in zip(self._textures, names):
            name = posixpath.relpath(f"/{name}", f"/{folder}")
            if name != posixpath.normpath(texture.reference):
                pieces += [self._data[done : texture.span[0]], name.encode()]
                done = texture.span[1]
        content = self._encoding.restored(b"".join(pieces) + self._data[done:])
        name = bundle.add(posixpath.join(folder, posixpath.basename(self._place)), content)
        return self.reference if name == posixpath.normpath(self.reference) else name


def find_libraries(mesh: ShapeFile, statement: str) -> list[Library]:
    """`statement` is one name, which may hold spaces, or several."""
    statement = re.split(r"\s#", statement)[0].rstrip()
    libraries = []
    for name in re.findall(r'\S.*?\.mtl"?(?=\s|$)', statement[:4096], re.IGNORECASE) or [statement]:
        path = find_reference(mesh.path.parent, name, (".mtl",))
        if path is None:
            mesh.warn(f"the material file '{name}' was not found, so the result has no materials from it.")
        else:
            libraries.append(Library(mesh, name, path))
    return libraries
