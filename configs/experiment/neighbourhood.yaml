# @package _global_
# Which edges should keep their shape together?
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      rigidity: spokes_and_rims,one_ring,k_ring,nearest
