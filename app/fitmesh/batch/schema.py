"""The command's structured config: the options of a fit, plus the files and switches that only the command has."""

# No `from __future__ import annotations`: OmegaConf reads these types at run time.
import math
from dataclasses import asdict, dataclass, field
from typing import Any, Optional

from fitmesh.errors import InputError
from fitmesh.io.keys import INPUT_KEYS, flatten
from fitmesh.registration.options import BUILT_IN_TERMS, FitOptions, Options, RegionOptions, option, switch, unknown_key

Settings = dict[str, str]  # Keys with their values as typed. A key to delete keeps its "~".
PATH_KEYS = (*INPUT_KEYS, "output", "jobs", "config")
GROUPS = ("rigidity", "solver", "terms", "experiment")  # Keys that choose a file in configs/.

# Words that people reach for, and that no spelling check would lead to our key.
SYNONYMS = {
    **dict.fromkeys(("input", "src", "template"), "source"),
    **dict.fromkeys(("scan", "tgt"), "target"),
    **dict.fromkeys(("stiffness", "weight"), "rigidity.weight"),
    **dict.fromkeys(("framerate", "frame_rate"), "fps"),
    "launcher": "hydra/launcher",
    "n_jobs": "hydra.launcher.n_jobs",
}


def _path() -> Any:
    return option(None, "a path", lambda value: value is None or isinstance(value, str))


def _is_rate(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf


@dataclass
class RegionFiles(RegionOptions):
    fixed: Optional[str] = _path()
    ignore: Optional[str] = _path()
    stiff: Optional[str] = _path()
    target_ignore: Optional[str] = _path()


@dataclass
class Files:
    source: Optional[str] = _path()
    target: Optional[str] = _path()
    output: Optional[str] = _path()
    landmarks: Optional[str] = _path()
    source_landmarks: Optional[str] = _path()
    target_landmarks: Optional[str] = _path()
    manual_landmarks: Optional[str] = _path()
    refine: Optional[str] = _path()
    jobs: Optional[str] = _path()


@dataclass
class Config(FitOptions, Files):
    terms: dict[str, Any] = field(default_factory=dict)  # Filled by the `terms` group, and by the user's own.
    regions: RegionFiles = field(default_factory=RegionFiles)
    blendshapes: Optional[str] = _path()
    model: Optional[str] = _path()
    sequence: bool = switch()
    fps: float = option(30.0, "a number above 0", _is_rate, float)
    strict: bool = switch()
    live: bool = switch()


DEFAULTS = flatten(asdict(Config(terms=Options().terms)))
del DEFAULTS["own_terms"]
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
