"""The compiled loops of csrc/fit."""

import importlib

import numpy as np

kernels = importlib.import_module("fitmesh._fit")


def in_registers(matrix: np.ndarray, least: int = 0) -> np.ndarray:
    """(R,C/8,8) float32: each row is filled up with zeros to whole SIMD registers, and to the least width."""
    padded = np.zeros((len(matrix), -(-max(matrix.shape[1], least) // 8) * 8), np.float32)
    padded[:, : matrix.shape[1]] = matrix
    return padded.reshape(len(matrix), -1, 8)
