"""From one combination of settings to its jobs: every row of a table, times every template and target."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fitmesh.batch.compose import Composer, Values
from fitmesh.batch.job import Job
from fitmesh.batch.schema import DEFAULTS, PATH_KEYS, Config, Settings
from fitmesh.batch.table import read_jobs
from fitmesh.batch.targets import LandmarkFiles, find_targets
from fitmesh.errors import InputError
from fitmesh.io.keys import INPUT_KEYS, KEYS_OF_A_TARGET, REGION_KEYS
from fitmesh.io.meshes import MESH_SUFFIXES
from fitmesh.io.paths import list_files, names_many, path_value
from fitmesh.io.reading import same_file, stem_and_suffix
from fitmesh.registration.options import parse
from fitmesh.study.prior import check_has_source


class Expander:
    """Turns one combination of settings into its jobs. What is wrong with a job becomes that job's refusal."""

    def __init__(self, composer: Composer, output: Path) -> None:
        self._composer, self._output = composer, output
        self._landmark_files = functools.lru_cache(None)(LandmarkFiles)
        self._rows = functools.lru_cache(None)(read_jobs)
        self.left_out: dict[Path, None] = {}
        self.without: dict[str, dict[str, None]] = {}  # By key, the targets for which its folder has no file.

    def jobs(self, settings: Settings, choices: dict[str, list[str]]) -> Iterator[Job]:
        swept = {key: text for key, text in settings.items() if len(choices[key]) > 1}
        # The frames of a sequence are one folder or glob, a list of files, or a table's rows.
        apart = {key: text for key, text in swept.items() if key != "target" or names_many(text)}
        table = path_value(settings.get("jobs", ""))
        for place, row in self._rows(Path(table)) if table else [("", {})]:
            for key in swept.keys() & row.keys():
                raise InputError(f"{key} is both swept and a column of {table}. Keep one of the two.")
            labels, both = {**swept, **row}, {**settings, **row}
            try:
                values = self._composer.values(both)
                _check(values)
                sources, targets = self._sources(values), self._targets(values)
            except InputError as refusal:
                paths = {key: path_value(text) for key, text in both.items() if key in PATH_KEYS}
                sequence = repr((apart, paths.get("source")))
                yield Job({**DEFAULTS, **paths}, labels, sequence=sequence, refusal=f"{place}{refusal}")
                continue
            hydra = {"settings": both, "config_dir": self._composer.config_dir}
            for source, target in itertools.product(sources, targets):
                own, sequence = {**values, "source": source, "target": target}, repr((apart, source))
                if source == values["source"]:
                    yield self._paired(Job(own, labels, sequence=sequence, hydra=hydra))
                elif not same_file(Path(source), Path(target)):  # A template says nothing about its own landmarks.
                    yield self._paired(Job(own, {**labels, "source": source}, sequence=sequence, hydra=hydra))

    def _sources(self, values: Values) -> list[str]:
        if not names_many(values["source"]):
            return [values["source"]]
        found = [str(path) for path in list_files(values["source"]) if stem_and_suffix(path)[1] in MESH_SUFFIXES]
        if not found:
            raise InputError(f"{values['source']} holds no template. Sources end in {', '.join(MESH_SUFFIXES)}.")
        return found

    def _targets(self, values: Values) -> list[str]:
        if not names_many(values["target"]):
            return [values["target"]]
        others = [Path(values[key]) for key in (*INPUT_KEYS, "jobs") if key not in ("source", "target") and values[key]]
        marks = [path for files in self._to_pair(values).values() for path in files.files]
        scans, left_out = find_targets(values["target"], others, marks, self._output)
        self.left_out.update(dict.fromkeys(left_out))
        return list(map(str, scans))

    def _to_pair(self, values: Values) -> dict[str, LandmarkFiles]:
        keys = [key for key in ("source_landmarks", *KEYS_OF_A_TARGET) if values[key] and names_many(values[key])]
        keys = [key for key in keys if key not in REGION_KEYS or list_files(values[key])]  # Or it names groups.
        return {key: self._landmark_files(values[key]) for key in keys}

    def _paired(self, job: Job) -> Job:
        """A scan may lack a mask or manual landmarks, but not those that its fit needs."""
        found = {}
        for key, files in self._to_pair(job.values).items():
            owner = Path(job.values["source" if key == "source_landmarks" else "target"])
            try:
                path = files.of(owner, required=key not in ("manual_landmarks", "regions.target_ignore"))
            except InputError as refusal:
                return replace(job, refusal=str(refusal))
            found[key] = path and str(path)
            if path is None:
                self.without.setdefault(key, {})[owner.name] = None
        return replace(job, values={**job.values, **found})


def _check(values: Values) -> None:
    check_has_source(values["model"], values["source"])
    for key in "source", "target":
        if not values[key]:
            raise InputError(f"There is no {key}. Write fit-mesh source=template.obj target=scan.ply, or see --help.")
    parse(Config, values)
