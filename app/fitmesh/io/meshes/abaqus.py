"""Abaqus and CalculiX input files. Only the nodes' positions, and a mirror image's elements, are rewritten."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fitmesh.geometry.polygons import runs
from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.numbered import NumberedFile
from fitmesh.io.reading import read_bytes, refusal
from fitmesh.io.words import Words, decimals_for
from fitmesh.transfer import elements
from fitmesh.transfer.elements import Kind

_SOLID = re.compile(r"(?:[A-Z]*C3D|COH3D|GK3D|Q3D|SC|CSS)(\d+)")
_SHELL = re.compile(r"(?:D?S|STRI|CP[SE]|(?:M|R|SFM)3D)(\d)")
_SOLIDS = elements.TET, elements.PYRAMID, elements.WEDGE, elements.HEX, elements.TET10, elements.WEDGE15, elements.HEX20
_SHELLS = elements.TRIANGLE, elements.QUAD, elements.TRIANGLE6, elements.QUAD8, elements.QUAD9
_PLACING = ("INSTANCE", "SYSTEM", "NMAP", "NGEN", "NFILL", "NCOPY", "ELGEN", "ELCOPY")
_ON_FACES = ("SURFACE", "DLOAD", "DFLUX", "FILM", "RADIATE")
_FACE = re.compile(r"(?i)(?:[SPFR]|TRVEC|TRSHR)(\d)(?:NU)?")
# What the faces 1, 2, 3 and so on are called in an element's mirror image.
_MIRRORED_FACES = {"tetrahedron": "1432", "wedge": "12543", "hexahedron": "126543"}


class AbaqusFile(NumberedFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._words = words = Words(path, read_bytes(path), separator=",")
        self._faces: list[int] = []  # The words that name a face of an element.
        self._includes, part = False, 0
        nodes: list[tuple[int, np.ndarray]] = []
        cells: list[tuple[int, Kind, np.ndarray]] = []
        for keyword, options, rows in self._keywords():
            firsts, counts = words.firsts[rows], words.counts[rows]
            part += keyword in ("PART", "ENDPART", "INSTANCE", "ENDINSTANCE")  # Each numbers its nodes anew.
            if keyword in _PLACING and self._filled(rows).size and not self._stays(keyword, rows):
                cause = f"*{keyword} places nodes or elements by a rule. List each node in the source's frame."
                raise words.refusal(firsts[0], cause)
            if keyword == "INCLUDE" or (keyword in ("NODE", "ELEMENT") and "INPUT" in options):
                self._includes = True
                self.warn("the files that it includes were not read or copied, and nodes in them have not moved.")
            if keyword == "NODE" and len(rows):
                if options.get("SYSTEM", "R") != "R":
                    raise words.refusal(firsts[0], "these nodes are not in Cartesian coordinates.")
                words.refuse_any(firsts, counts < 4, "node {} lacks a coordinate.")
                nodes.append((part, firsts[:, None] + np.arange(4)))
            elif keyword == "ELEMENT" and len(rows) and (kind := self._kind(options.get("TYPE", ""))):
                if len(filled := self._filled(rows)) % (1 + len(kind.nodes)):
                    raise words.refusal(firsts[0], f"not all these elements have {len(kind.nodes)} nodes.")
                cells.append((part, kind, filled.reshape(-1, 1 + len(kind.nodes))[:, 1:]))
            elif keyword in _ON_FACES:
                self._faces += [word for word in firsts[counts > 1] + 1 if _FACE.fullmatch(words.text(word))]
        if not nodes:
            raise refusal(path, "it holds no *NODE. If it includes its mesh, name that file.")
        self._positions = np.vstack([places[:, 1:] for _, places in nodes])
        self._cells = [(kind, places) for _, kind, places in cells]
        self.set_mesh(
            np.nan_to_num(words.numbers(self._positions), nan=0, posinf=np.inf, neginf=-np.inf),
            np.hstack([words.whole_numbers(places[:, 0]) + (part << 32) for part, places in nodes]),
            [(kind, words.whole_numbers(places) + (part << 32)) for part, kind, places in cells],
        )

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        words = self._words
        if mirrored and self._includes:
            raise refusal(self.path, "the fit is mirrored, which changes elements and faces. Put them all in one file.")
        for kind, places in self._cells if mirrored else ():
            words = words.reordered(places.ravel(), kind.mirror_order(len(places)))
        change = self._positions, vertices, decimals_for(vertices)
        return (self._with_mirrored_faces(words) if mirrored else words).replaced(change)

    def _with_mirrored_faces(self, words: Words) -> Words:
        shapes = {kind.shape for kind, _ in self.solids}
        if not self._faces or not shapes:
            return words
        if len(shapes) > 1 or not shapes <= _MIRRORED_FACES.keys():
            cause = (
                "the fit is mirrored, and faces cannot be renumbered among elements of several shapes. Use node sets."
            )
            raise self._words.refusal(self._faces[0], cause)
        numbers, data = _MIRRORED_FACES[shapes.pop()].encode(), bytearray(words.data)
        table = bytes.maketrans(bytes(sorted(numbers)), numbers)
        for start, end in words.spans[self._faces].tolist():
            data[start:end] = data[start:end].translate(table)
        words.data = bytes(data)  # Its elements were reordered, so it is a copy.
        return words

    def _keywords(self) -> Iterator[tuple[str, dict[str, str], np.ndarray]]:
        """Each keyword in capitals and without spaces, its options, and its rows of data."""
        words = self._words
        starts, letters = words.spans[words.firsts, 0].astype(np.int64), np.frombuffer(words.data + b"  ", np.uint8)
        rows = np.flatnonzero((letters[starts] != ord("*")) | (letters[starts + 1] != ord("*")))
        for block in np.split(rows, np.flatnonzero(letters[starts[rows]] == ord("*")))[1:]:
            cells, done = words.row(block[0]), 1
            while done < len(block) and "=" in "".join(more := words.row(block[done])):  # The options go on.
                cells, done = cells + more, done + 1
            keyword, *options = ("".join(cell.upper().split()) for cell in cells)
            yield keyword[1:], dict(option.partition("=")[::2] for option in options), block[done:]

    def _filled(self, rows: np.ndarray) -> np.ndarray:
        """Their words, without the empty one after a comma that continues a line."""
        places = runs(self._words.firsts[rows], self._words.counts[rows])
        return places[np.diff(self._words.spans[places])[:, 0] > 0]

    def _stays(self, keyword: str, rows: np.ndarray) -> bool:
        return keyword == "INSTANCE" and not self._words.numbers(self._filled(rows)).any()

    def _kind(self, name: str) -> Kind | None:
        """None for beams, springs and the like, which have no inside."""
        for pattern, kinds in (_SOLID, _SOLIDS), (_SHELL, _SHELLS):
            if found := pattern.match(name):
                if kind := next((kind for kind in kinds if len(kind.nodes) == int(found[1])), None):
                    return kind
                raise self.unknown_elements(name[:20])
        return None
