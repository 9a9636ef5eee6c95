defaults:
  - quiet_hydra
  - randomization: null
  - _self_

base_params: null  # a file from residual_rl.tune
episodes: 200      # on which the base is scored
engine: mujoco
threads: 0         # 0 uses every core
