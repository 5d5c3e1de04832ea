"""From settings to the value of every key, through Hydra."""

from __future__ import annotations

import contextlib
import copy
import datetime
import os
import re
from collections.abc import Iterator
from typing import Any

import yaml
from hydra import initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fitmesh.batch.schema import DEFAULTS, GROUPS, PATH_KEYS, Config, Settings
from fitmesh.errors import InputError
from fitmesh.io.keys import flatten, nest
from fitmesh.io.paths import path_value, split_paths
from fitmesh.registration.options import BUILT_IN_TERMS, parse
from fitmesh.runs.config import read_config
from fitmesh.runs.refining import Earlier
from fitmesh.study.prior import defaults_of

Values = dict[str, Any]  # Every key, dotted, with its value as plain data.
# Plain words and sweeps over them, lists and quoted text, sweep functions, and interpolations.
_HYDRAS_OWN = re.compile(r"""([\w -]|,(?! ))*|['"\[].*['"\]]|(range|choice)\(.*\)|\$\{.*""", re.ASCII)


class Composer:
    """Hydra takes 0.2 s to compose, so each choice of groups is composed once and plain keys are set on a copy."""

    def __init__(self, config_dir: str | None = None) -> None:
        GlobalHydra.instance().clear()
        ConfigStore.instance().store(name="schema", node=Config)
        initialize_config_module("fitmesh.configs", version_base="1.3")
        began = datetime.datetime.now()  # Every config of a command gets the same ${now:...}.
        OmegaConf.register_new_resolver("now", lambda pattern: began.strftime(pattern), replace=True)
        self.loader = GlobalHydra.instance().config_loader()
        self.application: Any = GlobalHydra.instance().hydra
        self.config_dir = config_dir and os.path.abspath(config_dir)
        self._parser = OverridesParser.create(config_loader=self.loader)
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._search = [f"hydra.searchpath=[{quoted(f'file://{self.config_dir}')}]"] if config_dir else []

    def whole(self, settings: Settings) -> DictConfig:
        """The config with Hydra's own node, as the groups among the settings make it."""
        lines = tuple(_line(key, text) for key, text in settings.items() if _goes_to_hydra(key))
        if lines not in self._composed:
            with _refusing(" ".join(lines)):
                self._composed[lines] = self.loader.load_configuration("fit", [*self._search, *lines], RunMode.RUN)
        return self._composed[lines]

    def config(self, settings: Settings, values: Values | None = None, number: int | None = None) -> DictConfig:
        """As Hydra itself composes all the settings, for a single run or for the job with that `number` in a sweep.

        Paths and what `config=` chose are then set, as plain text.
        """
        values, mode = values or self.values(settings), RunMode.RUN if number is None else RunMode.MULTIRUN
        lines = self.overrides(settings)
        with _refusing(" ".join(lines)):
            config = self.loader.load_configuration("fit", lines, mode)
        for key in (*PATH_KEYS, *_replayed(settings)):
            if key in values:
                OmegaConf.update(config, key, escaped(values[key]), force_add=True)
        config.hydra.mode, config.hydra.job.num, config.hydra.job.id = mode, number or 0, str(number or 0)
        return config

    def overrides(self, settings: Settings) -> list[str]:
        lines = (
            "++" * key.startswith("terms.") + _line(key, text) for key, text in settings.items() if key not in PATH_KEYS
        )
        return [*self._search, *lines]

    def resolved(self, settings: Settings, key: str, values: Values | None = None, number: int | None = None) -> str:
        config = self.config(settings, values, number)
        with _refusing(key):
            HydraConfig.instance().set_config(config)
            return str(OmegaConf.select(config, key, throw_on_missing=True))

    def values(self, settings: Settings) -> Values:
        whole = self.whole(settings)
        paths = {key: path_value(text) for key, text in settings.items() if key in PATH_KEYS and key != "config"}
        if any("${" in text for key, text in settings.items() if key not in PATH_KEYS and not _goes_to_hydra(key)):
            HydraConfig.instance().set_config(copy.deepcopy(whole))  # For ${hydra:...}.
        config = OmegaConf.merge(Config, OmegaConf.masked_copy(whole, [k for k in map(str, whole) if k != "hydra"]))
        for key, text in settings.items():
            if key in paths:
                OmegaConf.update(config, key, escaped(paths[key]))
            elif key != "config" and not _goes_to_hydra(key):
                with _refusing(f"{key}={text}"):
                    OmegaConf.update(config, key, self._parse(key, text).value(), force_add=True)
        with _refusing("The config"):
            tree: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        left_out = {f"terms.{name}.weight": 0.0 for name in BUILT_IN_TERMS if name not in tree["terms"]}
        values = {**DEFAULTS, **left_out, **flatten(tree), **paths, **_replayed(settings)}
        values.pop("terms", None)  # Left by an empty list of terms.
        return values | {
            key: values[key] or file for key, file in defaults_of(values["model"], values["source"]).items()
        }

    def choices(self, key: str, text: str) -> list[str]:
        """The values that a setting sweeps over; one, where it does not sweep."""
        if key in PATH_KEYS:
            return [text] if key == "output" else split_paths(text)
        if key.startswith("~"):
            return [text]
        with _refusing(f"{key}={text}"):
            override = self._parse(key, text)
            values = list(override.sweep_string_iterator()) if override.is_sweep_override() else [text]
        if not values:
            raise InputError(f"{key}={text} lists no value.")
        return list(dict.fromkeys(values))

    def as_yaml(self, settings: Settings, part: str, resolve: bool = False, package: str | None = None) -> str:
        values = self.values(settings)
        tree: Any = {} if part == "hydra" else nest(values)
        if part != "job":
            config = self.config(settings, values)
            HydraConfig.instance().set_config(config)
            with _refusing("Hydra's config"):
                tree = {"hydra": OmegaConf.to_container(config.hydra, resolve=resolve, enum_to_str=True), **tree}
        for name in (package or "hydra" * (part == "hydra")).replace("_global_", "").split("."):
            if name and not (isinstance(tree, dict) and name in tree):
                raise InputError(f"--package {package}: the config has no such part.")
            tree = tree[name] if name else tree
        return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True).removesuffix("...\n")

    def show_info(self, settings: Settings, topic: str) -> None:
        with _refusing("--info"):
            self.application.show_info(topic, "fit", self.overrides(settings))

    def _parse(self, key: str, text: str) -> Override:
        return self._parser.parse_overrides([f"{key}={_spelled(key, text)}"])[0]


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def escaped(value: Any) -> Any:
    """So that OmegaConf interpolates nothing in it, and does not take a file called ??? for a missing value."""
    if value == "???":
        return "./???"
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _goes_to_hydra(key: str) -> bool:
    return key in GROUPS or key.startswith(("hydra", "+hydra", "~"))


def _line(key: str, text: str) -> str:
    """A group's choice is quoted, so that rigidity=2 is refused as a name that the group lacks."""
    if key.startswith("~"):
        return key
    is_name = key in GROUPS and re.fullmatch(r"[-+\w.]+", text) and text != "null"
    return f"{key}={quoted(text) if is_name else _spelled(key, text)}"


def _spelled(key: str, text: str) -> str:
    """Hydra's grammar rejects a segment's name with accents or brackets, and sweeps over one like "Femur, left"."""
    return quoted(text) if key == "label" and not _HYDRAS_OWN.fullmatch(text) else text


def _replayed(settings: Settings) -> Values:
    """What `config=` or else the run of `refine=` chose, less what the settings choose anew."""
    path, run = (path_value(settings.get(key, "")) for key in ("config", "refine"))
    if path is None and run is None:
        return {}

    def chosen_anew(key: str) -> bool:
        if key == "rigidity.weight":  # No file of the rigidity group sets it.
            return key in settings
        return any(f"{key}.".startswith(f"{given.lstrip('~')}.") for given in settings)

    saved = flatten(read_config(path)) if path else Earlier.of(run).defaults(settings.keys() - set(GROUPS))
    saved = {"solver.name" if key == "solver" else key: value for key, value in saved.items()}
    with _refusing(str(path or run)):
        parse(Config, saved)
    return {key: value for key, value in saved.items() if value != DEFAULTS.get(key) and not chosen_anew(key)}


@contextlib.contextmanager
def _refusing(what: str) -> Iterator[None]:
    """Hydra's and OmegaConf's errors as one line, without their search paths and links."""
    try:
        yield
    except MissingConfigException as problem:
        group, _, name = (problem.missing_cfg_file or "").rpartition("/")
        hint = " To set how stiff the mesh is, use rigidity.weight." if group == "rigidity" else ""
        raise InputError(f"{group} must be one of {', '.join(problem.options or [])}, not '{name}'.{hint}") from None
    except (HydraException, OmegaConfBaseException, ValueError, yaml.YAMLError) as problem:
        cause = (str(problem) or str(problem.__cause__)).strip().splitlines()[0].rstrip(".")
        raise InputError(f"{what} cannot be used: {cause}.") from None
