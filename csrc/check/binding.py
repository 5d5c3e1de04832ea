"""Calls the ops' modules in this folder through their binding, with a Python that has neither torch nor NumPy."""

import importlib.util
from array import array
from importlib.machinery import ExtensionFileLoader
from pathlib import Path


def load(name):
    (file,) = Path.cwd().glob(f"{name}.*")  # A cross build has the suffix of the Python that made it.
    loader = ExtensionFileLoader(name, str(file))
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader(name, loader))
    loader.exec_module(module)
    return module


def matrix(*entries):
    return memoryview(array("f", entries)).cast("B").cast("f", (3, 3))


widest = load("_ops_setup").vector_bytes()
for level in [level for level, size in (("baseline", 16), ("avx2", 32), ("avx512", 64)) if size <= widest]:
    rotation = matrix(*[0] * 9)
    load(f"_ops_{level}").closest_rotation(A=matrix(0, -2, 0, 3, 0, 0, 0, 0, 4), R=rotation, threads=2)
    assert [[round(entry, 5) for entry in row] for row in rotation.tolist()] == [[0, -1, 0], [1, 0, 0], [0, 0, 1]]
    print(f"The module for {level} passed")
