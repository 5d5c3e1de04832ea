"""Bend a template mesh onto a mesh or scan, as rigidly as possible."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from fitmesh.errors import InputError, check_torch

if TYPE_CHECKING:
    from fitmesh import ops, study
    from fitmesh.api import Result, fit
    from fitmesh.energies.rigidity import Rigidity
    from fitmesh.io.landmarks.curves import Curve
    from fitmesh.runs.jacobians import jacobians
    from fitmesh.solvers.deform import Deformer, deform
    from fitmesh.study.carry import carry_back, carry_labels

__all__ = [
    "Curve",
    "Deformer",
    "InputError",
    "Result",
    "Rigidity",
    "carry_back",
    "carry_labels",
    "deform",
    "fit",
    "jacobians",
    "ops",
    "study",
]

# Imported on first use: torch takes over a second, and only the ops, `Rigidity` and `deform` need it.
_HOMES = {
    "Curve": "fitmesh.io.landmarks.curves",
    "Deformer": "fitmesh.solvers.deform",
    "Result": "fitmesh.api",
    "Rigidity": "fitmesh.energies.rigidity",
    "carry_back": "fitmesh.study.carry",
    "carry_labels": "fitmesh.study.carry",
    "deform": "fitmesh.solvers.deform",
    "fit": "fitmesh.api",
    "jacobians": "fitmesh.runs.jacobians",
}


def __getattr__(name: str) -> Any:
    if name in ("ops", "Rigidity", "Deformer", "deform"):
        check_torch()
    if name in ("ops", "study"):
        return importlib.import_module(f"fitmesh.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'fitmesh' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
