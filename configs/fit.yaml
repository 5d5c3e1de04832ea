# The keys, their types and their defaults are in fitmesh/batch/schema.py; docs/reference.md explains them.
defaults:
  - schema
  - rigidity: spokes_and_rims
  - solver: newton
  - terms: [point, plane, normal, landmark]
  - _self_
  - experiment: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  job:
    name: fit-mesh
  # Results go to `output`. Hydra itself makes no folder and no log, unless it is given a folder here.
  run:
    dir: ""
  sweep:
    dir: ""
    subdir: ""
  output_subdir: null
