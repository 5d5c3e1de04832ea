"""The typed config: the options of a fit, plus the files and switches that only the command has."""

# No `from __future__ import annotations`: OmegaConf reads these types at run time, also on Python 3.9.
from dataclasses import asdict, dataclass, field
from typing import Any, Optional

from fitmesh.registration.options import BUILT_IN_TERMS, FeatureOptions, Options, RigidityOptions, SolverOptions

REGION_KEYS = ("regions.fixed", "regions.ignore", "regions.stiff")
LANDMARK_KEYS = ("landmarks", "source_landmarks", "target_landmarks")
INPUT_KEYS = ("source", "target", *LANDMARK_KEYS, *REGION_KEYS)
PATH_KEYS = (*INPUT_KEYS, "output", "jobs", "config")
GROUPS = ("rigidity", "solver", "terms", "experiment")  # Keys that choose a file in configs/.


@dataclass
class RegionFiles:
    fixed: Optional[str] = None
    ignore: Optional[str] = None
    stiff: Optional[str] = None


@dataclass
class Config:
    source: Optional[str] = None
    target: Optional[str] = None
    output: Optional[str] = None
    landmarks: Optional[str] = None
    source_landmarks: Optional[str] = None
    target_landmarks: Optional[str] = None
    regions: RegionFiles = field(default_factory=RegionFiles)
    jobs: Optional[str] = None
    sequence: bool = False
    strict: bool = False
    live: bool = False
    visuals: str = "default"
    colours: bool = False
    align: str = Options.align
    mirror: Any = Options.mirror
    device: str = Options.device
    threads: Any = Options.threads
    rigidity: RigidityOptions = field(default_factory=RigidityOptions)
    solver: SolverOptions = field(default_factory=SolverOptions)
    features: FeatureOptions = field(default_factory=FeatureOptions)
    terms: dict[str, Any] = field(default_factory=dict)  # Filled by the `terms` group, and by the user's own.


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested groups as dotted keys."""
    flat = {}
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


DEFAULTS = flatten({**asdict(Config()), "terms": asdict(Options())["terms"]})
KEYS = (*DEFAULTS, *GROUPS, "config")


def is_own_term(key: str) -> bool:
    parts = key.split(".")
    return parts[0] == "terms" and len(parts) > 1 and parts[1] not in BUILT_IN_TERMS


def nest(flat: dict[str, Any]) -> dict[str, Any]:
    """Dotted keys as nested groups."""
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, name = key.split(".")
        node = tree
        for group in groups:
            node = node.setdefault(group, {})
        node[name] = value
    return tree
