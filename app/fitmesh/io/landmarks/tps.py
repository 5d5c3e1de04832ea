"""TPS, as geomorph, MorphoJ and tpsDig use it: any number of specimens, whose landmarks go by their order."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

import numpy as np

from fitmesh.io.landmarks.point_list import PointList, are_missing
from fitmesh.io.reading import refusal, refusing_malformed
from fitmesh.io.text import decoded
from fitmesh.io.words import number_texts

_REFLECTION = np.array([-1.0, 1.0, 1.0])
# What we write after COMMENT=, a line that geomorph skips.
_NOTE = re.compile(r"fit-mesh:(?: (LPS|RAS))?( x negated)?( \[.*\])?")


def read_tps(path: Path, data: bytes) -> list[PointList]:
    """The points of curves follow the landmarks, and SCALE is applied."""
    records: list[tuple[dict[str, str], list[list[float]], list[int]]] = []
    for number, line in enumerate(decoded(data).splitlines(), 1):
        line = line.strip(' \t,;"')
        key, equals, value = (part.strip() for part in line.partition("="))
        if key.upper() == "LM" and equals:
            raise refusal(path, "its landmarks have two dimensions (LM=). Three are needed (LM3=).", number)
        try:
            if key.upper() == "LM3":
                records.append(({"LINE": str(number)}, [], [int(value)]))
            elif key.upper() == "POINTS":
                records[-1][2].append(int(value))
            elif key.upper() == "SCALE":
                records[-1][0]["SCALE"] = str(float(value.replace(",", ".")))
            elif equals:
                records[-1][0][key.upper()] = value
            elif line:
                x, y, z = (float(re.sub("(?i)^na$", "nan", word).replace(",", ".")) for word in line.split())
                records[-1][1].append([x, y, z])
        except (IndexError, ValueError):
            raise refusal(
                path, f"{line[:40]!r} is not TPS: LM3=COUNT, then rows of x y z, then ID=NAME.", number
            ) from None
    found = []
    for keys, rows, counts in records:
        if len(rows) != sum(counts):
            raise refusal(path, f"this specimen promises {sum(counts)} points and has {len(rows)}.", int(keys["LINE"]))
        name, image = keys.get("ID", ""), PureWindowsPath(keys.get("IMAGE", "")).stem
        system, mirrored, listed = note.groups() if (note := _NOTE.match(keys.get("COMMENT", ""))) else (None,) * 3
        with refusing_malformed(path, "TPS"):
            labels = [*map(str, json.loads(listed or "[]"))]
        names = labels if len(labels) == len(rows) else None  # Someone may have taken a row out since.
        points = np.array(rows).reshape(-1, 3)
        points[are_missing(points)] = np.nan
        points *= float(keys.get("SCALE", 1)) * (_REFLECTION if mirrored else 1)
        found.append(
            PointList(str(path), "position", points, names, system, specimen=name or image, mirrored=bool(mirrored))
        )
    return found


def new_tps(specimens: Mapping[str, PointList]) -> bytes:
    """Mirrored specimens are reflected, since Procrustes analysis only turns. A comment says so, and names the rows."""
    lines = []
    for name, one in specimens.items():
        texts = number_texts(one.values * (_REFLECTION if one.mirrored else 1))
        lines += [f"LM3={len(texts)}", *(" ".join(row).replace("nan", "NA") for row in texts)]
        lines += [f"ID={' '.join(name.splitlines())}"]
        names = f" {json.dumps(one.labels())}" * any(one.names or [])
        if note := f" {one.system}" * bool(one.system) + " x negated" * one.mirrored + names:
            lines += [f"COMMENT=fit-mesh:{note}"]
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")
