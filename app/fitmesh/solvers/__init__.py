"""Minimisers: the deformation graph, the per-vertex solvers and handle-driven ARAP."""
