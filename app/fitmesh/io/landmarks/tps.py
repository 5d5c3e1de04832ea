"""TPS, as geomorph, MorphoJ and tpsDig use it: any number of specimens, whose landmarks have no names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

import numpy as np

from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.reading import refusal
from fitmesh.io.text import decoded
from fitmesh.io.words import number_texts


def read_tps(path: Path, data: bytes) -> list[tuple[str, PointList]]:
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
    for place, (keys, rows, counts) in enumerate(records, 1):
        if len(rows) != sum(counts):
            raise refusal(path, f"this specimen promises {sum(counts)} points and has {len(rows)}.", int(keys["LINE"]))
        name = keys.get("ID") or PureWindowsPath(keys.get("IMAGE", "")).stem or str(place)
        found.append((name, PointList(str(path), "position", np.reshape(rows, (-1, 3)) * float(keys.get("SCALE", 1)))))
    return found


def new_tps(specimens: Mapping[str, np.ndarray]) -> bytes:
    lines = []
    for name, points in specimens.items():
        rows = (" ".join(texts).replace("nan", "NA") for texts in number_texts(points))
        lines += [f"LM3={len(points)}", *rows, f"ID={' '.join(name.splitlines())}"]
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")
