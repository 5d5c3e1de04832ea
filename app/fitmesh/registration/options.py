"""The options of a fit, typed and checked. Imports nothing heavy, so that a mistyped key is refused at once."""

from __future__ import annotations

import difflib
import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from fitmesh.errors import InputError

CHOICES = {
    "align": ("auto", "none"),
    "rigidity.neighbourhood": ("spokes_and_rims", "one_ring", "k_ring", "nearest"),
    "rigidity.edge_weights": ("cotangent", "uniform"),
    "solver.name": ("newton", "adam", "lbfgs"),
    "robust": ("soft", "cauchy", "none"),
}
BUILT_IN_TERMS = ("point", "plane", "normal", "landmark")


@dataclass
class RigidityOptions:
    weight: float = 1.0  # Stiffness, as a multiple of the default.
    neighbourhood: str = "spokes_and_rims"
    edge_weights: str = "cotangent"
    rings: int = 2  # For k_ring.
    neighbours: int = 8  # For nearest.


@dataclass
class SolverOptions:
    name: str = "newton"
    iterations: int = 0  # The most per-vertex iterations; 0 is the solver's own default.
    step: float = 2e-4  # Adam's learning rate, as a share of the source's diagonal.


@dataclass
class TermOptions:
    weight: float = 1.0  # A multiple of the default; 0 turns the term off.
    robust: str = "soft"  # The kernel by which far correspondences lose their weight.


@dataclass
class FeatureOptions:
    curvature: float = 1.0  # Each is a multiple of the default weight; 0 turns it off.
    colour: float = 1.0


@dataclass
class Options:
    align: str = "auto"
    mirror: Any = "auto"  # False, True or "auto"
    device: str = "auto"  # auto, cpu, cuda or cuda:N
    threads: Any = "auto"  # auto or a count
    rigidity: RigidityOptions = field(default_factory=RigidityOptions)
    solver: SolverOptions = field(default_factory=SolverOptions)
    features: FeatureOptions = field(default_factory=FeatureOptions)
    terms: dict[str, TermOptions] = field(default_factory=lambda: {name: TermOptions() for name in BUILT_IN_TERMS})
    # A user's own terms, by name: {"_target_": a callable or its dotted name, "weight": ..., its arguments}.
    own_terms: dict[str, dict[str, Any]] = field(default_factory=dict)


def parse_options(given: Mapping[str, Any]) -> Options:
    """Options from nested mappings or dotted keys, as a config or `fit(**options)` holds them."""
    options = Options()
    for key, value in _nested(given).items():
        if key == "terms":
            for name, term in _mapping(key, value).items():
                _set_term(options, name, term)
        elif key in ("rigidity", "solver", "features"):
            named = {"name": value} if key == "solver" and isinstance(value, str) else value
            _set_fields(getattr(options, key), key, named)
        elif key == "align":
            options.align = _checked(key, value, options.align)
        elif key == "mirror":
            if not isinstance(value, (bool, str)) or value not in (False, True, "auto"):
                raise InputError(f"mirror must be one of false, true, auto, not {value!r}.")
            options.mirror = value
        elif key == "device":
            options.device = _device(str(value))
        elif key == "threads":
            options.threads = value if value == "auto" else _checked(key, value, 1)
        else:
            raise unknown_key(key, ("align", "mirror", "device", "threads", "rigidity", "solver", "features", "terms"))
    return options


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    nearest = difflib.get_close_matches(key, list(known), n=1, cutoff=0.0)
    return InputError(f"There is no option '{key}'. Did you mean '{nearest[0]}'?")


def _nested(given: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in given.items():
        head, _, rest = key.partition(".")
        value = {rest: value} if rest else {"name": value} if key == "solver" and isinstance(value, str) else value
        if isinstance(value, Mapping) and isinstance(tree.get(head), Mapping):
            value = {**tree[head], **value}
        tree[head] = value
    if isinstance(tree.get("terms"), Mapping):
        tree["terms"] = _nested(tree["terms"])
    return tree


def _mapping(key: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"'{key}' is a group of options, so it cannot be {value!r}.")
    return value


def _set_fields(group: Any, prefix: str, given: Any) -> None:
    names = [entry.name for entry in fields(group)]
    for name, value in _mapping(prefix, given).items():
        if name not in names:
            raise unknown_key(f"{prefix}.{name}", (f"{prefix}.{known}" for known in names))
        setattr(group, name, _checked(f"{prefix}.{name}", value, getattr(group, name)))


def _set_term(options: Options, name: str, term: Any) -> None:
    key = f"terms.{name}"
    term = {"_target_": term} if callable(term) else _mapping(key, term)
    if name in BUILT_IN_TERMS:
        _set_fields(options.terms[name], key, term)
    elif "_target_" in term:
        options.own_terms[name] = {**term, "weight": _checked(f"{key}.weight", term.get("weight", 1.0), 1.0)}
    else:
        raise InputError(
            f"{unknown_key(key, (f'terms.{t}' for t in BUILT_IN_TERMS))} A term of your own needs _target_."
        )


def _device(name: str) -> str:
    kind, colon, number = name.partition(":")
    if name not in ("auto", "cpu") and not (kind == "cuda" and (not colon or number.isdigit())):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    return name


def _checked(key: str, value: Any, default: Any) -> Any:
    """`value`, if it is of the default's kind and in range."""
    if isinstance(default, str):
        choices = CHOICES.get(key) or CHOICES[key.rpartition(".")[2]]
        if value not in choices:
            raise InputError(f"{key} must be one of {', '.join(choices)}, not {value!r}.")
        return value
    whole, zero_allowed = (
        isinstance(default, int),
        key.startswith(("terms.", "features.")) or key == "solver.iterations",
    )
    is_number = isinstance(value, numbers.Integral if whole else numbers.Real) and not isinstance(value, bool)
    if not is_number or not math.isfinite(value) or value < 0 or (value == 0 and not zero_allowed):
        bound = "of 0 or more" if zero_allowed else "above 0"
        raise InputError(f"{key} must be a {'whole ' if whole else ''}number {bound}, not {value!r}.")
    return int(value) if whole else float(value)
