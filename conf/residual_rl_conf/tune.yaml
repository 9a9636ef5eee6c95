defaults:
  - quiet_hydra
  - randomization: null
  - _self_

base_params: null  # a file to start from
search:
  generations: 30
  population: 16   # candidates in each generation
  episodes: 48     # for each candidate
episodes: 1000     # held out, for the scores that are printed
seed: 0
engine: mujoco
threads: 0         # 0 uses every core
out: null          # the parameter file; by default a new dated one under runs/
overwrite: false
