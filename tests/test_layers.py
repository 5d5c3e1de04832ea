"""Imports point one way, as docs/architecture.md lists the layers."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "app" / "fitmesh"
LAYERS = ["ops", "geometry", "deformation", "energies", "solvers", "registration"]
LAYERS += ["transfer", "io", "runs", "visuals", "study", "api", "batch", "cli"]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_none_of_the_later_ones(layer):
    later, files = (
        [["fitmesh", name] for name in LAYERS[LAYERS.index(layer) + 1 :]],
        [*(PACKAGE / layer).rglob("*.py"), *PACKAGE.glob(f"{layer}.py")],
    )
    assert files
    assert not [(path.name, name) for path in files for name in imported(path) if name.split(".")[:2] in later]
