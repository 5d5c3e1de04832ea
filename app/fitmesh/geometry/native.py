"""The compiled loops of csrc/fit."""

import importlib

kernels = importlib.import_module("fitmesh._fit")
