"""MeshLab's picked points (.pp)."""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.reading import refusal, refusing_malformed
from fitmesh.io.text import as_utf8
from fitmesh.io.words import number_texts

_POINT_OR_COMMENT = re.compile(r"""(?is)<!--.*?-->|(<point(?=[\s/>])(?:[^>"']|"[^"]*"|'[^']*')*)""")
_ATTRIBUTE = re.compile(r"""(?s)([^\s=]+)(\s*=\s*)(["'])(.*?)\3""")
_IN_RAS = b"<!-- SPACE=RAS -->"


def read_meshlab(path: Path, data: bytes) -> PointList:
    data, encoding = as_utf8(data)
    if b"<!ENTITY" in data:
        raise refusal(path, "it declares an XML entity, and those are never expanded.")
    with refusing_malformed(path, "XML of MeshLab's points"):
        tags = [tag for tag in ElementTree.fromstring(data.decode().lstrip()).iter() if tag.tag.lower() == "point"]
        points = [{key.lower(): value.strip() for key, value in tag.items()} for tag in tags]
        texts = [
            ["nan" if one.get("active") == "0" else one[axis].replace(",", ".") for axis in "xyz"] for one in points
        ]
        values, names = np.array(texts, float).reshape(-1, 3), [one.get("name", "") for one in points]

    def rewrite(positions: np.ndarray) -> bytes:
        rows = ({} if "nan" in row else dict(zip("xyz", row)) for row in number_texts(positions))

        def moved(tag: re.Match[str]) -> str:
            new = next(rows, {}) if tag[1] else {}
            return _ATTRIBUTE.sub(lambda a: a[1] + a[2] + a[3] + new.get(a[1].lower(), a[4]) + a[3], tag[0])

        return encoding.restored(_POINT_OR_COMMENT.sub(moved, data.decode()).encode())

    return PointList(str(path), "position", values, names, "RAS" if _IN_RAS in data else None, rewrite)


def new_meshlab(points: PointList) -> bytes:
    root = ElementTree.Element("PickedPoints")
    for name, active, texts in zip(points.labels(), points.defined(), number_texts(np.nan_to_num(points.values))):
        ElementTree.SubElement(root, "point", dict(zip("xyz", texts), name=name, active=str(int(active))))
    root.extend([ElementTree.Comment(points.remark)] * points.mirrored)
    ElementTree.indent(root)
    return b"<!DOCTYPE PickedPoints>\n" + ElementTree.tostring(root) + b"\n" + _IN_RAS * (points.system == "RAS")
