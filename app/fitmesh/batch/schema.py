"""The typed config: the options of a fit, plus the files and switches that only the command has."""

# No `from __future__ import annotations`: OmegaConf reads these types at run time, also on Python 3.9.
from dataclasses import asdict, dataclass, field
from typing import Any, Optional

from fitmesh.errors import InputError
from fitmesh.io.keys import INPUT_KEYS, flatten
from fitmesh.registration.options import (
    BUILT_IN_TERMS,
    FeatureOptions,
    Options,
    RigidityOptions,
    SolverOptions,
    unknown_key,
)

PATH_KEYS = (*INPUT_KEYS, "output", "jobs", "config")
GROUPS = ("rigidity", "solver", "terms", "experiment")  # Keys that choose a file in configs/.

Settings = dict[str, str]  # Keys with their values as typed. A key to delete keeps its "~".

# Words that people reach for, and that no spelling check would lead to our key.
SYNONYMS = {
    "input": "source",
    "src": "source",
    "template": "source",
    "scan": "target",
    "tgt": "target",
    "stiffness": "rigidity.weight",
    "weight": "rigidity.weight",
    "launcher": "hydra/launcher",
    "n_jobs": "hydra.launcher.n_jobs",
}


@dataclass
class RegionFiles:
    fixed: Optional[str] = None
    ignore: Optional[str] = None
    stiff: Optional[str] = None
    target_ignore: Optional[str] = None


@dataclass
class Config:
    source: Optional[str] = None
    target: Optional[str] = None
    output: Optional[str] = None
    landmarks: Optional[str] = None
    source_landmarks: Optional[str] = None
    target_landmarks: Optional[str] = None
    manual_landmarks: Optional[str] = None
    blendshapes: Optional[str] = None
    rig: bool = False
    regions: RegionFiles = field(default_factory=RegionFiles)
    jobs: Optional[str] = None
    sequence: bool = False
    strict: bool = False
    live: bool = False
    visuals: str = "default"
    colours: bool = False
    texture_size: Any = "auto"
    align: str = Options.align
    mirror: Any = Options.mirror
    device: str = Options.device
    threads: Any = Options.threads
    rigidity: RigidityOptions = field(default_factory=RigidityOptions)
    solver: SolverOptions = field(default_factory=SolverOptions)
    features: FeatureOptions = field(default_factory=FeatureOptions)
    terms: dict[str, Any] = field(default_factory=dict)  # Filled by the `terms` group, and by the user's own.


DEFAULTS = flatten({**asdict(Config()), "terms": asdict(Options())["terms"]})
KEYS = (*DEFAULTS, *GROUPS, "config")


def is_own_term(key: str) -> bool:
    parts = key.split(".")
    return parts[0] == "terms" and len(parts) > 1 and parts[1] not in BUILT_IN_TERMS


def check_key(key: str) -> None:
    if key in KEYS or is_own_term(key) or key.startswith(("hydra.", "hydra/")):
        return
    children = [known for known in KEYS if known.startswith(f"{key}.")]
    if children:
        raise InputError(f"'{key}' is a group of keys. Set one of {', '.join(children)}.")
    same_ending = [known for known in KEYS if known.endswith(f".{key}") and not known.startswith("terms.")]
    raise unknown_key(key, [SYNONYMS[key.lower()]] if key.lower() in SYNONYMS else same_ending or KEYS)
