# @package _global_
# What do the autograd solvers cost, and how close do they come?
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      solver: newton,adam,lbfgs
