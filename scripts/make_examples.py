"""Writes the bundled examples: python scripts/make_examples.py [FOLDER], by default into data/."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import trimesh
from examples import actor, bust, fox, rigged, skirt

BATCH = ("dancing", "running", "sitting", "walking")


def write_template(path: Path, vertices: np.ndarray, faces: np.ndarray) -> None:
    with path.open("w", newline="\n") as file:
        file.write(f"# A toy {path.stem}, made by scripts/make_examples.py\n")
        np.savetxt(file, vertices, "v %.5f %.5f %.5f")
        np.savetxt(file, faces + 1, "f %d %d %d")


def write_pose(path: Path, pose: str, count: int, seed: int) -> None:
    """Each pose has a tessellation of its own, so that vertex order tells the fit nothing."""
    vertices, faces = fox.mesh(count, seed)
    trimesh.Trimesh(fox.posed(vertices, pose), faces, vertex_colors=fox.coat(vertices), process=False).export(path)


def write_landmarks(path: Path, pose: str) -> None:
    vertices, _ = fox.mesh(5000)
    rows = ["name,source_vertex,x,y,z"]
    for name, spot in fox.landmarks().items():
        vertex = np.linalg.norm(vertices - spot, axis=1).argmin()
        x, y, z = fox.posed(vertices[[vertex]], pose)[0]
        rows.append(f"{name},{vertex},{x:.4f},{y:.4f},{z:.4f}")
    path.write_bytes("\n".join([*rows, ""]).encode())


def write_study(folder: Path) -> None:
    """Three templates and five scans, each with the landmarks that are true for it."""
    for name in "templates", "scans", "landmarks":
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(["templates/a", "templates/b", "templates/c", *(f"scans/s{k}" for k in range(1, 6))]):
        vertices, faces = bust.mesh(bust.HEAD, 1500, seed=number)
        trimesh.Trimesh(1000 * bust.specimen(vertices, number), faces, process=False).export(folder / f"{name}.ply")
        spots = 1000 * bust.specimen(np.array([*bust.landmarks().values()]), number)
        rows = [f"{label},{x:.2f},{y:.2f},{z:.2f}" for label, (x, y, z) in zip(bust.landmarks(), spots)]
        (folder / "landmarks" / f"{Path(name).name}.csv").write_bytes("\n".join(["name,x,y,z", *rows, ""]).encode())


def write_groups(folder: Path) -> None:
    """Two groups of five heads, and beside them their table. The age has no effect."""
    folder.mkdir(exist_ok=True)
    rows = ["specimen,island,age"]
    for number, age in enumerate(np.random.default_rng(0).integers(20, 70, 10), 1):
        (vertices, faces), name, is_south = bust.mesh(bust.HEAD, 1500, seed=number), f"h{number:02}", number > 5
        head = trimesh.Trimesh(1000 * bust.of_a_group(vertices, number, is_south), faces, process=False)
        head.export(folder / f"{name}.ply")
        rows.append(f"{name},{'south' if is_south else 'north'},{age}")
    folder.with_suffix(".csv").write_bytes("\n".join([*rows, ""]).encode())


def write_skirt(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    vertices, faces = skirt.template()
    write_template(folder / "skirt.obj", vertices, faces)
    trimesh.Trimesh(*skirt.scan(), process=False).export(folder / "scan.ply")
    for name, is_worn in ("skirt", False), ("scan", True):
        (folder / f"{name}.mrk.json").write_bytes(skirt.markups(is_worn))
    rows = [f"{vertex},{weight:g}" for vertex, weight in enumerate(skirt.waistband(vertices)) if weight]
    (folder / "waistband.csv").write_bytes("\n".join(["vertex,weight", *rows, ""]).encode())


def write_take(folder: Path) -> None:
    for name in "frames", "rig":
        (folder / name).mkdir(parents=True, exist_ok=True)
    write_template(folder / "head.obj", *actor.template())
    for name in "blink", "smile":
        trimesh.Trimesh(*actor.template(**{name: 1}), process=False).export(folder / "rig" / f"{name}.ply")
    for number, (blink, smile) in enumerate(actor.TAKE, 1):
        trimesh.PointCloud(actor.scan(blink, smile, seed=number)).export(folder / "frames" / f"f{number}.ply")


def write_examples(folder: Path) -> None:
    (folder / "poses").mkdir(parents=True, exist_ok=True)
    write_template(folder / "fox.obj", *fox.mesh(5000))
    write_pose(folder / "fox-waving.ply", "waving", 8000, seed=1)
    write_landmarks(folder / "fox-waving.csv", "waving")
    trimesh.PointCloud(*fox.scan("waving", 15_000)).export(folder / "fox-scan.ply")
    for seed, pose in enumerate(BATCH, start=2):
        write_pose(folder / "poses" / f"{pose}.ply", pose, 4500, seed)
    (folder / "fox.glb").write_bytes(rigged.glb(2500))
    write_template(folder / "face.obj", *(face := bust.face(9000)))
    write_template(folder / "eyes.obj", *bust.eyes())
    (folder / "expressions").mkdir(exist_ok=True)
    for name, shape in bust.expressions(face[0]).items():
        write_template(folder / "expressions" / f"{name}.obj", shape, face[1])
    write_study(folder / "study")
    write_groups(folder / "heads")
    write_skirt(folder / "skirt")
    write_take(folder / "actor")
    vertices, faces = bust.mesh(bust.BUST, 12_000, seed=1)
    trimesh.Trimesh(bust.scanned(vertices), faces, process=False).export(folder / "bust.ply")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "data")
    write_examples(parser.parse_args().folder)
