"""MeshLab's picked points (.pp)."""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.markup import parse_xml, tag_end
from fitmesh.io.reading import refusal
from fitmesh.io.text import as_utf8
from fitmesh.io.words import number_texts

_ATTRIBUTE = re.compile(rb"""([^\s=]+)(\s*=\s*)("[^"]*"|'[^']*')""")
_IN_RAS = b"<!-- SPACE=RAS -->"


def read_meshlab(path: Path, data: bytes) -> PointList:
    text, encoding = as_utf8(data)
    data = text.lstrip()
    names: list[str] = []
    points: list[list[float]] = []
    starts: list[int] = []

    def read_element(tag: str, attributes: dict[str, str], parser: expat.XMLParserType) -> None:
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
        pieces, done = [text[: len(text) - len(data)]], 0
        for start, position, texts in zip(starts, positions, number_texts(positions)):
            for attribute in _ATTRIBUTE.finditer(data, start, tag_end(data, start)):
                if attribute[1].lower() in (b"x", b"y", b"z") and np.isfinite(position).all():
                    pieces += [data[done : attribute.start(3) + 1], texts[b"xyz".index(attribute[1].lower())].encode()]
                    done = attribute.end(3) - 1
        return encoding.restored(b"".join(pieces) + data[done:])

    parse_xml(path, data, read_element)
    system = "RAS" if _IN_RAS in data else None
    return PointList(str(path), "position", np.array(points).reshape(-1, 3), names, system, rewrite)


def new_meshlab(points: PointList) -> bytes:
    root = ElementTree.Element("PickedPoints")
    for name, active, texts in zip(points.labels(), points.defined(), number_texts(np.nan_to_num(points.values))):
        ElementTree.SubElement(root, "point", dict(zip("xyz", texts), name=name, active=str(int(active))))
    ElementTree.indent(root)
    return b"<!DOCTYPE PickedPoints>\n" + ElementTree.tostring(root) + b"\n" + _IN_RAS * (points.system == "RAS")
