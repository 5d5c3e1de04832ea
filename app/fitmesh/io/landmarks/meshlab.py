"""MeshLab's picked points (.pp)."""

from __future__ import annotations

import re
from pathlib import Path
from xml.parsers import expat

import numpy as np

from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.reading import as_utf8, decoded, refusal
from fitmesh.io.words import number_texts

_TAG = re.compile(rb"""(?:[^>"']|"[^"]*"|'[^']*')*""")
_ATTRIBUTE = re.compile(rb"""([^\s=]+)(\s*=\s*)("[^"]*"|'[^']*')""")


def read_meshlab(path: Path, data: bytes) -> PointList:
    data = decoded(as_utf8(data)[0]).lstrip("\ufeff \t\r\n").encode()
    parser = expat.ParserCreate("utf-8")
    names: list[str] = []
    points: list[list[float]] = []
    starts: list[int] = []

    def refuse_entity(*_: object) -> None:
        raise refusal(path, "it declares an XML entity, and those are never expanded.", parser.CurrentLineNumber)

    def read_element(tag: str, attributes: dict[str, str]) -> None:
        if tag.lower() != "point":
            return
        attributes = {key.lower(): value.strip() for key, value in attributes.items()}
        try:
            active = attributes.get("active") != "0"
            points.append([float(attributes[axis].replace(",", ".")) if active else np.nan for axis in "xyz"])
        except (KeyError, ValueError):
            raise refusal(path, "this point needs the numbers x, y and z.", parser.CurrentLineNumber) from None
        names.append(attributes.get("name", ""))
        starts.append(parser.CurrentByteIndex)

    def rewrite(positions: np.ndarray) -> bytes:
        pieces, done = [], 0
        for start, position, texts in zip(starts, positions, number_texts(positions)):
            tag = _TAG.match(data, start)
            for attribute in _ATTRIBUTE.finditer(data, start, tag.end()) if tag and np.isfinite(position).all() else []:
                if attribute[1].lower() in (b"x", b"y", b"z"):
                    pieces += [data[done : attribute.start(3) + 1], texts[b"xyz".index(attribute[1].lower())].encode()]
                    done = attribute.end(3) - 1
        return re.sub(rb"""^(<\?xml[^>]*encoding=["'])[^"']*""", rb"\1UTF-8", b"".join(pieces) + data[done:])

    parser.EntityDeclHandler, parser.StartElementHandler = refuse_entity, read_element
    try:
        parser.Parse(data, True)
    except expat.ExpatError as problem:
        raise refusal(
            path, f"the XML is broken or cut off ({expat.ErrorString(problem.code)}).", problem.lineno
        ) from None
    return PointList(str(path), "position", np.array(points).reshape(-1, 3), names, rewrite=rewrite)
