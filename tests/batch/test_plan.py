"""Which jobs a command means, before anything is read or fitted."""

import shutil
from pathlib import Path

import pytest

from fitmesh import InputError
from fitmesh.registration.options import FitOptions, parse

ODD_NAMES = [
    "left,right.obj",
    'Anna\'s "best" (v2)/модель [1], a=b & c #3.obj',
    "~$HOME ${oc.env:HOME}.obj",
    "*.obj",
    "'quoted.obj'",
    "back\\slash\\",
    "null",
    "???",
    "007",
    " padded ",
    "\udce9 latin-1.obj",
]


def names(plan):
    return [job.name for job in plan.jobs]


def options(job):
    return parse(FitOptions, job.options)


@pytest.mark.parametrize("flags", [[], ["-m"]])
@pytest.mark.parametrize("name", ODD_NAMES, ids=ascii)
def test_a_value_that_names_a_file_is_that_file(plan, touch, name, flags):
    touch(name, "other.obj")
    (job,) = plan(*flags, f"source={name}", f"target={name}", f"regions.fixed={name}").jobs
    assert job.values["source"] == job.values["target"] == job.values["regions.fixed"] == name


def test_output_is_taken_as_written(plan):
    assert plan("-m", "source=s", "target=t", "output=a,b ${c} [1]").folder == Path("a,b ${c} [1]")


def test_hydras_quotes_and_folder_keys_work_too(plan):
    made = plan("-m", "source='a b.obj'", "target='x,1.ply','y.ply'", "hydra.sweep.dir=${hydra.job.name}-out")
    assert [job.values["target"] for job in made.jobs] == ["x,1.ply", "y.ply"]
    assert made.jobs[0].values["source"] == "a b.obj"
    assert made.folder == Path("fit-mesh-out")


def test_the_commands_defaults_are_those_of_python(plan):
    assert options(plan("source=s", "target=t").jobs[0]) == FitOptions()


def test_a_switch_takes_a_spreadsheets_spellings(plan):
    values = (
        plan("source=s", "target=t", "colours=yes", "strict=1", "sequence=0", "bake=[normal,colour]").jobs[0].values
    )
    assert values["bake"] == ["normal", "colour"]
    assert values["colours"] is True and values["strict"] is True and values["sequence"] is False


def test_groups_choose_and_keys_refine(plan):
    chosen = options(plan("source=s", "target=t", "rigidity.rings=3", "rigidity=k_ring", "solver=lbfgs").jobs[0])
    assert (chosen.rigidity.neighbourhood, chosen.rigidity.rings, chosen.solver.name) == ("k_ring", 3, "lbfgs")


def test_a_term_left_out_of_the_list_is_off(plan):
    chosen = options(plan("source=s", "target=t", "terms=[point,plane]", "terms.plane.weight=3").jobs[0])
    assert {name: term.weight for name, term in chosen.terms.items()} == dict(point=1, plane=3, normal=0, landmark=0)


def test_an_own_term_arrives_as_plain_data(plan):
    words = "+terms.flat._target_=mine.Flat", "+terms.flat.weight=2", "+terms.flat.axes=[0,2]"
    assert options(plan("source=s", "target=t", *words).jobs[0]).own_terms == {
        "flat": {"_target_": "mine.Flat", "weight": 2.0, "axes": [0, 2]}
    }


@pytest.mark.parametrize(
    ("words", "folder"),
    [
        (["target=scans/a.ply"], "fits/fox-to-a"),
        (["target=scans"], "fits/fox-to-scans"),
        (["target=scans/*.ply"], "fits/fox-to-scans"),
        (["target=scans/a.ply", "-m", "rigidity.weight=1,2"], "fits/fox-to-a-sweep"),
    ],
)
def test_the_default_output_is_named_after_the_inputs(plan, touch, words, folder):
    touch("scans/a.ply")
    assert plan("source=models/fox.obj", *words).folder == Path(folder)


def test_a_folder_gives_its_scans_in_natural_order_and_says_what_it_left_out(plan, touch, capsys):
    touch(*(f"scans [1]/{name}" for name in ["f10.PLY", "f2.obj", "f2.mtl", "f2.csv", "g.csv", "._f2.obj", "h.blend"]))
    Path("scans [1]/notes.txt").write_text("Scanned on 2 days.\n")
    assert names(plan("source=s", "target=scans [1]")) == ["f2", "f10", "g"]
    assert "f2.csv, h.blend, notes.txt" in capsys.readouterr().err
    assert names(plan("source=s", "target=scans [1]/f*.obj")) == ["f2"]


def test_results_are_never_taken_for_scans(plan, touch):
    touch("scans/a.ply", "scans/out/a/distance.ply")
    assert names(plan("source=s", "target=scans/**/*.ply", "output=scans/out")) == ["a"]


def test_other_runs_files_are_scans_only_if_nothing_else_is(plan, touch):
    touch("scans/a.ply")
    shutil.copytree(Path(__file__).parents[1] / "stored/6b2cf5a/study", "scans/old")
    assert names(plan("source=s", "target=scans/**/*.ply")) == ["a"]
    assert names(plan("source=s", "target=scans/old/s1/fitted.*")) == ["fitted"]


def test_targets_with_one_stem_get_different_folders(plan, touch):
    touch("s/1/scan.obj", "s/2/scan.obj", "s/2/x.obj", "s/2/x.ply", "s/2/y.ply")
    assert names(plan("source=s.obj", "target=s/*/*")) == ["1_scan", "2_scan", "x_obj", "x_ply", "y"]


def test_landmark_files_pair_by_name(plan, touch):
    marks = {"s1": "S1.pp", "s10": "s10.mrk.json", "s2": "s2_picked_points.pp", "s3": "landmarks-s3.csv"}
    touch(*(f"scans/{name}.ply" for name in [*marks, "s4", "s5"]))
    touch(*(f"scans/{name}" for name in [*marks.values(), "s4_2.pp", "s5.pp", "s5.fcsv"]))
    jobs = {job.name: job for job in plan("source=s", "target=scans", "target_landmarks=scans").jobs}
    assert jobs.keys() == {*marks, "s4", "s5"}
    assert {name: Path(jobs[name].values["target_landmarks"]).name for name in marks} == marks
    assert "no landmark file named like s4.ply" in jobs["s4"].refusal
    assert "could both be" in jobs["s5"].refusal


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        ("marks/*_ears.csv", ["marks/a_ears.csv", "marks/b_ears.csv"]),
        ("scans/*/picked.pp", ["scans/1/picked.pp", "scans/2/picked.pp"]),
        ("marks", ["marks/1.pp", "marks/2.pp"]),
    ],
)
def test_landmarks_also_pair_by_a_globs_star_or_the_subjects_folder(plan, touch, pattern, files):
    touch("scans/1/a.ply", "scans/2/b.ply", *files)
    jobs = plan("source=s", "target=scans/*/*.ply", f"landmarks={pattern}").jobs
    assert [job.values["landmarks"] for job in jobs] == files


def test_a_subject_never_gets_another_subjects_landmarks(plan, touch):
    touch("scans/1/scan.ply", "scans/1/scan.pp", "scans/2/scan.ply")
    first, second = plan("source=s", "target=scans/*/scan.ply", "landmarks=scans/*/scan.pp").jobs
    assert first.values["landmarks"] == "scans/1/scan.pp"
    assert "no landmark file" in second.refusal


def test_a_sweep_is_the_product_of_its_values(plan, touch):
    touch("a,1.ply", "b.ply")
    made = plan("-m", "source=s", "target=a,1.ply,b.ply", "rigidity.weight=0.5,2")
    assert names(made) == [f"{name}_rigidity.weight={weight}" for weight in (0.5, 2) for name in ("a,1", "b")]
    assert [job.values["rigidity.weight"] for job in made.jobs] == [0.5, 0.5, 2, 2]


def test_hydras_sweep_functions_work(plan):
    jobs = plan("-m", "source=s", "target=t", "solver=glob(*,exclude=newton)", "solver.iterations=range(1,3)").jobs
    assert [(job.values["solver.name"], job.values["solver.iterations"]) for job in jobs] == [
        (name, count) for name in ("adam", "lbfgs") for count in (1, 2)
    ]


@pytest.mark.parametrize(
    ("experiment", "key", "count"),
    [
        ("rigidity_weight", "rigidity.weight", 5),
        ("neighbourhood", "rigidity.neighbourhood", 4),
        ("solver", "solver.name", 3),
    ],
)
def test_an_experiment_is_a_sweep(plan, experiment, key, count):
    jobs = plan("source=s", "target=t", f"+experiment={experiment}").jobs
    assert len({job.values[key] for job in jobs if not job.refusal}) == count


@pytest.mark.parametrize(
    ("values", "wanted"),
    [("rigidity.weight=-1,1", "above 0"), ("visuals=all,none", "one of"), ("texture_size=8,16", "16")],
)
def test_a_bad_value_fails_only_its_own_job(plan, values, wanted):
    bad, good = plan("-m", "source=s", "target=t", values).jobs
    assert good.refusal is None
    assert wanted in bad.refusal


def test_a_missing_file_with_brackets_is_no_glob(plan):
    assert plan("source=s", "target=scan [2].ply").single


def test_a_folder_without_scans_is_refused(plan, touch):
    touch("photos/a.jpg")
    with pytest.raises(InputError, match="photos holds no mesh or cloud"):
        plan("source=s", "target=photos")


@pytest.mark.parametrize("row", ["0.18 -0.33 0.05", "1.8e-01\t3.3e-01\t5.3e-02", "180;-330;50", "0.18|0.33|0.05"])
def test_a_text_cloud_among_meshes_is_a_scan(plan, touch, row):
    touch("scans/a.ply")
    Path("scans/b.txt").write_text(f"x y z\n{row}\n")
    assert names(plan("source=s", "target=scans")) == ["a", "b"]


def test_a_glob_finds_its_extension_in_any_letter_case(plan, touch):
    touch("scans/a.ply", "scans/b.PLY", "scans/c.obj", "marks/a_ears.csv", "marks/b_ears.CSV")
    jobs = plan("source=s", "target=scans/*.ply", "landmarks=marks/*_ears.csv").jobs
    assert [job.values["landmarks"] for job in jobs] == ["marks/a_ears.csv", "marks/b_ears.CSV"]
