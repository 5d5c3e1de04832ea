# @package _global_
# How stiff should the mesh be?
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      rigidity.weight: 0.25,0.5,1,2,4
