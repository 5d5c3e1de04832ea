import importlib
import sys
from importlib.util import spec_from_file_location
from types import SimpleNamespace

import benchmark_search
import pytest


def test_the_other_build_wins_over_an_editable_install_and_borrows_nothing_from_it(tmp_path, monkeypatch):
    (tmp_path / "fitmesh").mkdir()
    for path in "fitmesh/__init__.py", "installed.py":
        (tmp_path / path).touch()
    editable = SimpleNamespace(find_spec=lambda name, *_: spec_from_file_location(name, tmp_path / "installed.py"))
    monkeypatch.setattr(sys, "meta_path", [editable, *sys.meta_path])
    monkeypatch.setitem(sys.modules, "fitmesh", None)  # So that the test's own import is undone too.
    del sys.modules["fitmesh"]
    benchmark_search.use(tmp_path)
    assert benchmark_search.package() == (tmp_path / "fitmesh").resolve()
    with pytest.raises(ModuleNotFoundError, match="has no fitmesh.newer"):
        importlib.import_module("fitmesh.newer")


def test_a_folder_without_a_build_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmark_search.py", "--against", str(tmp_path)])
    with pytest.raises(SystemExit):
        benchmark_search.main()
    assert "holds no fitmesh package" in capsys.readouterr().err
