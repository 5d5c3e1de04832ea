"""The options of a fit. Each field declares its default and what it accepts, and `parse` alone checks them.

The same classes are Hydra's structured config. This imports nothing heavy, so that a mistyped key is refused at once.
"""

# No `from __future__ import annotations`: OmegaConf reads these types at run time.
import difflib
import math
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeVar

from fitmesh.errors import InputError

Group = TypeVar("Group")
BUILT_IN_TERMS = ("point", "plane", "normal", "landmark")
MAPS = ("colour", "normal", "displacement")
_DEVICE = re.compile(r"auto|cpu|cuda(:\d+)?")


def option(default: Any, wanted: str, accepts: Callable[[Any], Any], plain: Callable[[Any], Any] = lambda x: x) -> Any:
    """A field. `wanted` completes "must be", and `plain` turns an accepted value into plain data."""
    return field(default=default, metadata={"wanted": wanted, "accepts": accepts, "plain": plain})


def choice(*choices: Any) -> Any:
    """The first is the default."""
    wanted = "one of " + ", ".join(map(str, choices)).lower()
    return option(choices[0], wanted, lambda value: isinstance(value, (str, bool)) and value in choices)


def switch() -> Any:
    return option(False, "true or false", lambda value: isinstance(value, bool))


def _input() -> Any:
    """A file, or in Python a value, which its reader checks."""
    return option(None, "", lambda value: True)


def _number(default: float, zero: bool = False) -> Any:
    whole = isinstance(default, int)
    wanted = f"a {'whole ' * whole}number {'of 0 or more' if zero else 'above 0'}"
    return option(default, wanted, lambda x: _is_number(x, whole) and (x > 0 or (zero and x == 0)), type(default))


def _auto_or(wanted: str, least: int, most: float = math.inf) -> Any:
    def accepts(value: Any) -> bool:
        return least <= value <= most if _is_number(value, True) else str(value) == "auto"

    return option("auto", f"auto, or a whole number {wanted}", accepts, lambda x: x if x == "auto" else int(x))


def _label() -> Any:
    def accepts(value: Any) -> bool:
        parts = value if isinstance(value, (list, tuple)) and value else [value]
        return value is None or all(_is_number(part, True) or (isinstance(part, str) and part) for part in parts)

    def plain(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [*map(plain, value)]
        return int(value) if _is_number(value, True) else value

    return option(None, "a whole number, a segment's name, or a list of those", accepts, plain)


def _maps() -> Any:
    def listed(value: Any) -> list[Any]:
        return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]

    return option(
        None,
        "a list of colour, normal and displacement, such as [colour,normal]",
        lambda value: all(isinstance(kind, str) and kind in MAPS for kind in listed(value)),
        lambda value: [kind for kind in MAPS if kind in listed(value)] or None,
    )


def _is_number(value: Any, whole: bool) -> bool:
    kind = numbers.Integral if whole else numbers.Real
    return isinstance(value, kind) and not isinstance(value, bool) and math.isfinite(value)


@dataclass
class RigidityOptions:
    weight: float = _number(1.0)  # Stiffness, as a multiple of the default.
    neighbourhood: str = choice("spokes_and_rims", "one_ring", "k_ring", "nearest")
    edge_weights: str = choice("cotangent", "uniform")
    rings: int = _number(2)  # For k_ring.
    neighbours: int = _number(8)  # For nearest.


@dataclass
class SolverOptions:
    name: str = choice("newton", "adam", "lbfgs")
    iterations: int = _number(0, zero=True)  # The most per-vertex iterations; 0 is the solver's own default.
    step: float = _number(2e-4)  # Adam's learning rate, as a share of the source's diagonal.


@dataclass
class TermOptions:
    weight: float = _number(1.0, zero=True)  # A multiple of the default; 0 turns the term off.
    robust: str = choice("soft", "cauchy", "none")  # The kernel by which far correspondences lose their weight.


@dataclass
class FeatureOptions:
    curvature: float = _number(1.0, zero=True)  # Each is a multiple of the default weight; 0 turns it off.
    colour: float = _number(1.0, zero=True)


@dataclass
class Options:
    """What the registration itself reads."""

    align: str = choice("auto", "none")
    mirror: Any = choice("auto", True, False)
    symmetric: bool = switch()
    device: str = option("auto", "auto, cpu, cuda or cuda:N", lambda value: _DEVICE.fullmatch(str(value)), str)
    threads: Any = _auto_or("above 0", 1)
    rigidity: RigidityOptions = field(default_factory=RigidityOptions)
    solver: SolverOptions = field(default_factory=SolverOptions)
    features: FeatureOptions = field(default_factory=FeatureOptions)
    terms: dict[str, TermOptions] = field(default_factory=lambda: {name: TermOptions() for name in BUILT_IN_TERMS})
    # A user's own terms, by name: {"_target_": a callable or its dotted name, "weight": ..., its arguments}.
    # They are given among `terms`, so this is no key.
    own_terms: dict[str, dict[str, Any]] = field(default_factory=dict, metadata={"omegaconf_ignore": True})

    @property
    def needs_torch(self) -> bool:
        """For autograd or for a GPU."""
        return bool(self.own_terms) or self.solver.name != "newton" or self.device.startswith("cuda")


@dataclass
class RegionOptions:
    """Each is a file, names of groups, vertex numbers or a mask."""

    fixed: Any = _input()
    ignore: Any = _input()
    stiff: Any = _input()
    target_ignore: Any = _input()


@dataclass
class FitOptions(Options):
    """All that a `Fitter` takes beside the source."""

    regions: RegionOptions = field(default_factory=RegionOptions)
    label: Any = _label()
    blendshapes: Any = _input()
    model: Any = _input()
    rig: Any = choice("auto", True, False)
    visuals: str = choice("default", "none", "animation")
    colours: bool = switch()
    bake: Any = _maps()
    texture_size: Any = _auto_or("from 16 to 8192", 16, 8192)


def maps_of(config: Mapping[str, Any]) -> list[str]:
    """What `bake` and `colours` ask for together."""
    return [kind for kind in MAPS if kind in (config["bake"] or ()) or (kind == "colour" and config["colours"])]


def parse(kind: type[Group], given: Mapping[str, Any], others: Iterable[str] = ()) -> Group:
    """From nested mappings or dotted keys. `others` are keys that the caller takes itself, to be suggested too."""
    options: Any = kind()
    _update(options, "", given, others)
    for name, term in options.own_terms.items():
        if "_target_" not in term:
            nearest = unknown_key(f"terms.{name}", (f"terms.{built_in}" for built_in in BUILT_IN_TERMS))
            raise InputError(f"{nearest} A term of your own needs _target_.")
        term["weight"] = _update(TermOptions(), f"terms.{name}.", {"weight": term.get("weight", 1.0)}).weight
    return options


def parse_options(given: Mapping[str, Any]) -> Options:
    return parse(Options, given)


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    nearest = difflib.get_close_matches(key, list(known), n=1, cutoff=0.0)
    return InputError(f"There is no option '{key}'. Did you mean '{nearest[0]}'?")


def _update(group: Any, prefix: str, given: Any, others: Iterable[str] = ()) -> Any:
    rules = {entry.name: entry.metadata for entry in fields(group) if entry.name != "own_terms"}
    for name, value in _entries(prefix, given):
        key = prefix + name
        if name not in rules:
            raise unknown_key(key, [*(prefix + known for known in rules), "rigidity.weight", *others])
        if key == "terms":
            _update_terms(group, value)
        elif is_dataclass(part := getattr(group, name)):
            _update(part, f"{key}.", {"name": value} if key == "solver" and isinstance(value, str) else value)
        elif rules[name]["accepts"](value):
            setattr(group, name, rules[name]["plain"](value))
        else:
            raise InputError(f"{key} must be {rules[name]['wanted']}, not {value!r:.60}.")
    return group


def _update_terms(options: Options, given: Any) -> None:
    for name, term in _entries("terms.", given):
        if name in BUILT_IN_TERMS:
            _update(options.terms.setdefault(name, TermOptions()), f"terms.{name}.", term)
        else:
            arguments = {"_target_": term} if callable(term) else _mapping(f"terms.{name}.", term)
            options.own_terms.setdefault(name, {}).update(arguments)


def _entries(prefix: str, given: Any) -> Iterator[tuple[str, Any]]:
    """A group's names and values, with a dotted key as a group of one."""
    for key, value in _mapping(prefix, given).items():
        name, dot, rest = str(key).partition(".")
        yield name, {rest: value} if dot else value


def _mapping(prefix: str, given: Any) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"'{prefix[:-1]}' is a group of options, so it cannot be {given!r:.60}.")
    return given or {}
