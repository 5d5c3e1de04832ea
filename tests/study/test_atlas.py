"""An atlas's tests, its measures of quality, and its use as a model."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fitmesh.cli.main import main
from fitmesh.errors import InputError
from fitmesh.geometry.procrustes import superimposed
from fitmesh.io.meshes import read_file
from fitmesh.study import build_atlas, load_model, summarise
from made_batches import bump, heads, stored_head, write_batch
from quick_fits import STORED, quick_fits  # noqa: F401

NAMES, IS_LONG = [f"h{number}" for number in range(12)], np.arange(12) >= 6
SHAPES, MIRRORED = heads(20.0 * IS_LONG) * np.linspace(1, 1.2, 12)[np.arange(12) * 5 % 12, None, None], (1, 2, 7, 8)
TABLE = {"id": NAMES, "nose": np.where(IS_LONG, "long", "brief"), "age": [31, 52, 47, 28, 60, 39] * 2}


def rows(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def batch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_batch(Path("out"), SHAPES, MIRRORED)
    return Path("out")


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    write_batch(folder := tmp_path_factory.mktemp("batch"), SHAPES, MIRRORED)
    return build_atlas(folder, rounds=0, covariates=TABLE, semilandmarks=20)


def test_a_difference_is_found_measured_and_mapped_where_it_is(atlas):
    nose, *others = atlas.statistics
    assert [one.covariate.name for one in others] == ["age", "centroid size", "mirrored"]
    assert others[-1].comparison == "mirrored against the others"
    assert nose.comparison == "long against brief" and nose.p_holm < 0.02 < 0.2 < min(one.p_holm for one in others)
    assert (nose.vertex_p[bump() > 0.5] <= 0.05).all() and np.mean(nose.vertex_p[bump() == 0] <= 0.05) < 0.02
    assert nose.change[bump().argmax()] == pytest.approx((0, 0, 20 * 1.1), abs=4)
    line = rows(atlas.folder / "statistics.csv")[0]
    assert (line["covariate"], float(line["p"]), float(line["r2"])) == ("nose", nose.p, nose.r2)
    mean = read_file(next(atlas.folder.glob("mean.*"))).vertices
    assert np.allclose(read_file(atlas.folder / line["map"]).vertices, mean, atol=1e-3)


def test_the_measures_of_quality_are_those_of_scikit_learns_models(atlas):
    pca, model = pytest.importorskip("sklearn.decomposition").PCA(3, svd_solver="full"), atlas.model
    scores, unit = model.scores, model.unit / np.sqrt(len(model.mean))
    misses = [
        np.linalg.norm(pca.fit(np.delete(scores, k, axis=0)).inverse_transform(pca.transform([own])) - own)
        for k, own in enumerate(scores)
    ]
    draws = np.random.default_rng(1).normal(size=(5000, 3)) * np.sqrt(pca.fit(scores).explained_variance_)
    line = {key: float(value) for key, value in rows(atlas.folder / "quality.csv")[2].items()}
    assert line["compactness"] == pytest.approx(pca.explained_variance_ratio_.sum())
    assert line["generalisation"] == pytest.approx(unit * np.mean(misses))
    assert line["specificity"] == pytest.approx(unit * cdist(pca.inverse_transform(draws), scores).min(1).mean(), 0.03)


def test_semilandmarks_are_spread_and_ready_for_procrustes_analysis(atlas):
    records = [text.splitlines() for text in (atlas.folder / "semilandmarks.tps").read_text().split("LM3=")[1:]]
    assert [lines[21] for lines in records] == [f"ID={name}" for name in NAMES]
    for lines, shape in zip(records, SHAPES[:, atlas.model.semilandmarks]):
        assert np.allclose(superimposed(np.loadtxt(lines[1:21]), shape), shape, atol=1e-4)
    assert np.sort(cdist(shape, shape))[:, 1].min() > 0.15 * np.ptp(shape)


def test_a_specimen_projects_onto_its_scores_and_samples_have_the_variances(atlas):
    model = load_model(atlas.folder)
    for k in 0, 1:  # The second is mirrored.
        assert np.allclose(model.project(atlas.folder.parent / NAMES[k]), model.scores[k], atol=1e-6)
        assert np.allclose(model.project(3 * SHAPES[k] * (1, 1, (-1) ** k)), model.scores[k], atol=1e-6)
    scores = np.tensordot(model.sample(500, seed=0) - model.mean, model.modes, ((1, 2), (1, 2)))
    assert np.allclose(scores.var(axis=0), model.variances, rtol=0.25, atol=0)
    with pytest.raises(InputError, match="it has 10 vertices"):
        model.project(SHAPES[0, :10])


def test_the_commands_project_and_sample(atlas, tmp_path):
    assert main(["project", str(atlas.folder), str(atlas.folder.parent), str(tmp_path / "scores.csv")]) == 0
    assert np.allclose([float(line["PC1"]) for line in rows(tmp_path / "scores.csv")], atlas.model.scores[:, 0])
    assert main(["sample", str(atlas.folder), str(tmp_path / "new"), "count=2"]) == 0
    assert np.ptp(read_file(tmp_path / "new/sample2.ply").vertices, axis=0) == pytest.approx(
        np.ptp(SHAPES, 1).mean(0), 0.1
    )
    assert main(["sample", str(tmp_path), str(tmp_path / "new")]) == 2


def test_a_batch_names_what_its_fits_left_out(tmp_path):
    write_batch(tmp_path, SHAPES[:2], left_out={"stray pieces": 0.25})
    assert "left out   stray pieces in h0, stray pieces in h1" in str(summarise(tmp_path, pictures=False))
    assert "Left out: stray pieces, 25% of the target." in (tmp_path / "summary.html").read_text("utf-8")


def test_an_atlas_of_version_1_is_a_model():
    model = load_model(STORED / "6b2cf5a/study/atlas")
    with np.load(STORED / "6b2cf5a/study/atlas/model.npz") as stored:
        assert stored["version"] == 1 and all(np.array_equal(getattr(model, key), stored[key]) for key in stored)
    assert np.allclose(model.project(model.shape(model.scores[2])), model.scores[2], atol=1e-6)


def test_size_and_shape_keeps_the_scans_units(batch):
    assert main(["atlas", "out", "rounds=0", "size=keep", "semilandmarks=0"]) == 0
    model = load_model(batch)
    sizes = np.linalg.norm(model.shape(model.scores), axis=(1, 2))
    assert np.allclose(sizes, np.linalg.norm(SHAPES - SHAPES.mean(axis=1, keepdims=True), axis=(1, 2)))
    assert abs(np.corrcoef(model.scores[:, 0], sizes)[0, 1]) > 0.99 and not Path("out/atlas/semilandmarks.tps").exists()


def test_sides_are_compared_within_individuals_and_a_confounder_is_held_constant(batch, capsys):
    lines = [f"h{k}.ply;p{k % 6};{'LR'[k // 6]};{k},5;x;" for k in range(12)]
    Path("my table.csv").write_text("\n".join(["file;Subject;side;Mass;lab;blank", *lines]))
    assert main(["atlas", "out", "rounds=0", "covariates=my table.csv", "adjust=size"]) == 0
    side = rows("out/atlas/statistics.csv")[0]
    assert (side["comparison"], side["paired"], side["individuals"]) == ("right against left", "true", "6")
    assert (
        side["adjusted_for"] == "centroid size"
        and "lab is not tested, since it does not vary" in capsys.readouterr().out
    )
    table = {"id": NAMES, "nose": TABLE["nose"], "mass": IS_LONG + np.arange(12) % 4 / 9, "blank": [""] * 12}
    plain, adjusted = (build_atlas(batch, 0, covariates=table, adjust=held).statistics[1] for held in ((), "nose"))
    assert plain.p < 0.01 < 0.1 < adjusted.p
    for held, cause in ("blank", "it does not vary"), ("height", "no column height"):
        with pytest.raises(InputError, match=cause):
            build_atlas(batch, 0, covariates=table, adjust=held)


def test_three_groups_are_tested_together_and_in_pairs(batch):
    table = {"id": NAMES[1:], "group": [1, 1, 2, 2, 2, 3, 3, 3, 3, 3, 3]}
    atlas = build_atlas(batch, 0, covariates=table)
    assert [(one.comparison, one.specimens) for one in atlas.statistics[:4]] == [
        ("all 3 groups", 11), ("2 against 1", 5), ("3 against 1", 8), ("3 against 2", 9),
    ]  # fmt: skip
    assert atlas.statistics[0].lengths.argmax() == bump().argmax() and "covariates has no row for h0." in atlas.notes


def test_another_table_costs_no_fit_but_another_number_of_rounds_does(tmp_path, request):
    done = request.getfixturevalue("quick_fits")
    write_batch(tmp_path, SHAPES[:4], MIRRORED)
    first = build_atlas(tmp_path, rounds=1)
    second = build_atlas(tmp_path, rounds=1, covariates=TABLE)
    assert len(done) == 3 + 4 and np.array_equal(first.model.scores, second.model.scores) and second.statistics
    shutil.rmtree(tmp_path / "atlas/.fit-mesh")  # As in a copy without hidden folders.
    build_atlas(tmp_path, rounds=1, covariates=TABLE)
    assert len(done) == 2 * 7 and (tmp_path / "atlas/earlier/maps/1.ply").exists()
    build_atlas(tmp_path, rounds=2)
    assert len(done) > 2 * 7 and not (tmp_path / "atlas/statistics.csv").exists()


def test_a_scan_that_lacks_a_part_is_named(tmp_path, monkeypatch):
    write_batch(tmp_path, SHAPES[:3])
    monkeypatch.setitem(stored_head().fit.report, "coverage", {"source": 0.7, "target": 1.0})
    write_batch(tmp_path / "more", SHAPES[:4])
    (tmp_path / "more/h3").rename(tmp_path / "h3")
    assert "counts as theirs: h3 (30%)." in " ".join(build_atlas(tmp_path, rounds=0).notes)
