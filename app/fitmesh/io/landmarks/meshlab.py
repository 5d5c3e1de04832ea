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


def read_meshlab(path: Path, data: bytes) -> PointList:
    data = as_utf8(data)[0].lstrip()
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
        pieces, done = [], 0
        for start, position, texts in zip(starts, positions, number_texts(positions)):
            for attribute in (
                _ATTRIBUTE.finditer(data, start, tag_end(data, start)) if np.isfinite(position).all() else []
            ):
                if attribute[1].lower() in (b"x", b"y", b"z"):
                    pieces += [data[done : attribute.start(3) + 1], texts[b"xyz".index(attribute[1].lower())].encode()]
                    done = attribute.end(3) - 1
        return re.sub(rb"""^(<\?xml[^>]*encoding=["'])[^"']*""", rb"\1UTF-8", b"".join(pieces) + data[done:])

    parse_xml(path, data, read_element)
    return PointList(str(path), "position", np.array(points).reshape(-1, 3), names, rewrite=rewrite)


def new_meshlab(names: list[str], points: np.ndarray) -> bytes:
    root = ElementTree.Element("PickedPoints")
    for name, point, texts in zip(names, points, number_texts(np.nan_to_num(points))):
        ElementTree.SubElement(
            root, "point", dict(zip("xyz", texts), name=name, active=f"{np.isfinite(point).all():d}")
        )
    ElementTree.indent(root)
    return b"<!DOCTYPE PickedPoints>\n" + ElementTree.tostring(root) + b"\n"
