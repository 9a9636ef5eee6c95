defaults:
  - quiet_hydra
  - randomization: null
  - _self_

base_params: null  # a file to start from
search:            # by default as in env.default_search, or 30, 16, 48 and 0.25
  generations: null
  population: null # a generation plays population times episodes, each with its own candidate
  episodes: null
  spread: null     # of the first candidates, as a share of each parameter's range
episodes: null     # held out, for the printed scores; by default env.default_episodes.scoring
minutes: null      # about the most that it may take. By default 10 for a project's task or a
                   # Gymnasium environment, and else no limit
seed: 0
engine: mujoco
threads: 0         # 0 uses every core
out: null          # the parameter file; by default a new dated one under runs/.
                   # The patch gets the same name, with .patch
overwrite: false
