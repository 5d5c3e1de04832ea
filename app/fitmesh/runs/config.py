"""config.yaml: every option of a run, as `fit` and the command take them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fitmesh.io.keys import flatten
from fitmesh.io.reading import as_path, check_version, read_bytes, refusal
from fitmesh.registration.options import Options
from fitmesh.runs.record import with_moved_inputs

CONFIG, VERSION = "config.yaml", 1
FROM_PYTHON = "<given in Python>"  # Stands for an array or an object.


def origin(given: Any) -> str | None:
    """An input as the config names it: by its absolute path, if it is a file."""
    if isinstance(given, (str, os.PathLike)):
        return str(as_path(given).absolute())
    return None if given is None else FROM_PYTHON


def files_among(origins: dict[str, str | None]) -> list[Path]:
    return [Path(name) for name in origins.values() if name and name != FROM_PYTHON]


def settings(options: Options) -> dict[str, Any]:
    """As plain data, with a user's own terms beside ours."""
    values = asdict(replace(options, own_terms={}))
    del values["own_terms"]
    values["terms"] |= _plain(options.own_terms)
    return values


def config_text(config: dict[str, Any]) -> bytes:
    return yaml.safe_dump({"version": VERSION, **config}, sort_keys=False, allow_unicode=True, width=10**6).encode()


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The options of a run, from its folder or its config.yaml. `fit(**options)` repeats it."""
    path = as_path(path) / CONFIG if os.path.isdir(as_path(path)) else as_path(path)
    text = read_bytes(path, most=2**20)
    try:
        config = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError, ValueError) as problem:
        mark = getattr(problem, "problem_mark", None)
        raise refusal(path, "this is not valid YAML.", mark and mark.line + 1) from None
    if not isinstance(config, dict) or not all(isinstance(key, str) for key in config):
        raise refusal(path, "a config holds keys and their values, such as 'source: template.obj'.")
    check_version(path, config.pop("version", VERSION), VERSION)
    if not can_be_repeated(config):
        raise refusal(path, f"some inputs were arrays or objects. Put a path or null in place of each {FROM_PYTHON}.")
    return with_moved_inputs(config, path.parent)


def can_be_repeated(config: dict[str, Any]) -> bool:
    return FROM_PYTHON not in flatten(config).values()


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(entry) for entry in value]
    if isinstance(value, np.generic):
        return _plain(value.item())
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if value is None or type(value) in (str, int, float, bool) else FROM_PYTHON
