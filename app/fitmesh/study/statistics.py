"""What a table of covariates asks of an atlas: differences between groups and sides, and regressions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitmesh.geometry.surface import vertex_areas
from fitmesh.io.reading import refusal
from fitmesh.io.tables.covariates import Covariate, Covariates
from fitmesh.study.model import Model
from fitmesh.study.permutation import Design, holm
from fitmesh.study.shape_model import Stack
from fitmesh.visuals.atlas_figures import LEVEL, Finding
from fitmesh.visuals.words import number

SIZE = "centroid size"
_MOST_GROUPS = 5  # Up to so many are also compared two at a time.


@dataclass(frozen=True)
class Question:
    covariate: Covariate
    comparison: str
    term: np.ndarray  # (K,q)
    adjusted: list[Covariate]


def nuisances(table: Covariates, adjust: Sequence[str]) -> list[str]:
    """The names of the covariates that the user's words mean."""
    names = {"size": SIZE} | {name.casefold(): name for name in (SIZE, *(column.name for column in table.columns))}
    for word in adjust:
        if word.strip().casefold() not in names:
            raise refusal(table.origin, f"it has no column {word} to adjust for. Choose from {', '.join(names)}.")
    chosen = [names[word.strip().casefold()] for word in adjust]
    for column in table.columns:
        if column.name in chosen and (obstacle := _obstacle(column)):
            raise refusal(table.origin, f"{column.name} cannot be adjusted for, since {obstacle}.")
    return chosen


def with_own(table: Covariates, sizes: np.ndarray, mirrored: Sequence[bool]) -> Covariates:
    """Adds what the fits know: the size and, if the table does not tell the sides, which are mirror images."""
    own = [Covariate(SIZE, np.log(sizes))]
    if len(set(mirrored)) > 1 and all(column.groups != ("left", "right") for column in table.columns):
        own.append(Covariate("mirrored", np.array(mirrored, float), ("the others", "mirrored")))
    given = {column.name.casefold() for column in table.columns}
    return replace(table, columns=[*table.columns, *(column for column in own if column.name not in given)])


def findings(
    table: Covariates, adjust: Sequence[str], model: Model, shapes: Stack, coordinates: np.ndarray, places: np.ndarray
) -> tuple[list[Finding], list[str]]:
    """The tests, and notes. `shapes` are the differences from the mean, and `coordinates` (K,D) the same in any basis.

    `places` are (N,) each vertex's place in the stack.
    """
    found, notes = [], list(table.notes)
    for column in table.columns:
        if column.name == SIZE and model.keeps_size:
            continue
        if obstacle := _obstacle(column):
            notes.append(f"{column.name} is not tested, since {obstacle}.")
            continue
        for question in _questions(column, [one for one in table.columns if one.name in adjust and one is not column]):
            nuisance = np.hstack([np.zeros((shapes.count, 0)), *map(_columns, question.adjusted)])
            design = Design(question.term, nuisance, table.individuals)
            if design.df and design.df_residual > 0:
                found.append(_finding(question, design, model, shapes, coordinates, places))
            else:
                cause = "too few specimens are left" if design.df else "it does not vary beyond what is adjusted for"
                notes.append(f"{column.name} ({question.comparison}) is not tested, since {cause}.")
    corrected = holm(np.array([one.p for one in found])).tolist()
    return [replace(one, p_holm=p) for one, p in zip(found, corrected)], notes


def _obstacle(column: Covariate) -> str:
    counts = np.unique(column.values[np.isfinite(column.values)], return_counts=True)[1]
    if len(counts) < 2:
        return "it does not vary"
    return "most of its groups have one specimen" * bool(column.groups and 2 * (counts == 1).sum() > len(counts))


def _questions(column: Covariate, adjusted: list[Covariate]) -> Iterator[Question]:
    groups, values = column.groups, column.values
    if not groups:
        deviation = np.nanstd(values, ddof=1)
        step = f"{np.expm1(deviation):+.1%}" if column.name == SIZE else f"+{number(deviation)}"
        yield Question(column, f"slope, for {step}", _columns(column), adjusted)
    if len(groups) > 2:
        yield Question(column, f"all {len(groups)} groups", _columns(column), adjusted)
    for one, other in itertools.combinations(range(len(groups) * (len(groups) <= _MOST_GROUPS)), 2):
        term = np.where(values == one, 0, np.where(values == other, 1, np.nan))
        yield Question(column, f"{groups[other]} against {groups[one]}", term[:, None], adjusted)


def _columns(column: Covariate) -> np.ndarray:
    """(K,q) a number in standard deviations, or an indicator of each group but the first."""
    values = column.values[:, None]
    if column.groups:
        return np.where(np.isnan(values), np.nan, values == np.arange(1, len(column.groups)))
    return (values - np.nanmean(values)) / np.nanstd(values, ddof=1)


def _finding(
    question: Question, design: Design, model: Model, shapes: Stack, coordinates: np.ndarray, places: np.ndarray
) -> Finding:
    term, anova = question.term[design.used], design.anova(coordinates)
    # Of several groups, each one's difference from the mean counts by its share of the specimens.
    weights = design.slopes
    if term.shape[1] > 1:
        weights = np.linalg.qr((term - term.mean(axis=0)) / np.sqrt(len(term)), mode="r") @ weights
    change, squares = np.zeros(shapes.width), np.zeros(shapes.width)

    def blocks() -> Iterator[np.ndarray]:
        for columns, block in shapes.blocks():
            parts = weights @ block
            change[columns], squares[columns] = parts[0], (parts**2).sum(axis=0)
            yield block

    vertex_p, areas = design.vertex_p(blocks())[places], vertex_areas(model.mean, model.faces)
    lengths = model.unit * np.sqrt(squares.reshape(-1, 3).sum(axis=1))
    return Finding(
        covariate=replace(question.covariate, values=np.where(design.used, question.covariate.values, np.nan)),
        comparison=question.comparison,
        adjusted=[column.name for column in question.adjusted],
        specimens=int(design.used.sum()),
        individuals=design.count,
        paired=design.is_paired,
        **vars(anova),
        p_holm=anova.p,
        distance=float(np.sqrt(squares.sum())),
        rms_change=float(np.sqrt(np.mean(lengths**2))),
        significant_area=float(areas @ (vertex_p <= LEVEL) / (areas.sum() or 1)),
        change=model.unit * change.reshape(-1, 3)[places] if term.shape[1] == 1 else None,
        lengths=lengths[places],
        vertex_p=vertex_p,
    )
