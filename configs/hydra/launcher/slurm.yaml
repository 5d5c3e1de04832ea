# One SLURM array task a fit. Name your partition with hydra.launcher.partition=NAME.
defaults:
  - submitit_slurm

cpus_per_task: 2
mem_gb: 8
timeout_min: 20
array_parallelism: 64
