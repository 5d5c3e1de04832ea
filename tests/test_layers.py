"""Imports point one way, as docs/architecture.md lists the layers."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "app" / "fitmesh"
LAYERS = ["native", "ops", "geometry", "deformation", "energies", "solvers", "registration"]
LAYERS += ["transfer", "io", "runs", "visuals", "study", "api", "batch", "cli"]


def imported(path, walk=ast.walk):
    for node in walk(ast.parse(path.read_text(encoding="utf-8"))):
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


def test_torch_is_imported_at_the_top_only_of_files_that_a_default_fit_does_without():
    names = "ops energies.differentiable energies.own energies.pytorch3d energies.rigidity geometry.gpu geometry.sparse"
    names += " registration.own_terms solvers.deform solvers.descent"
    with_torch = ("torch.", *(f"fitmesh.{name}." for name in names.split()))
    for path in PACKAGE.rglob("*.py"):
        if not ".".join(path.relative_to(PACKAGE.parent).parts).startswith(with_torch):
            at_top = imported(path, ast.iter_child_nodes)
            assert not [name for name in at_top if f"{name}.".startswith(with_torch)], path
