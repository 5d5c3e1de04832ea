"""Hydra config groups, shipped as fitmesh.configs."""
