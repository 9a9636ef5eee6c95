defaults:
  - quiet_hydra
  - randomization: null
  - _self_

base_params: null  # a file from residual_rl.tune
episodes: 200      # on which the base is scored
engine: mujoco
threads: 0         # 0 uses every core
view: false        # then show the scene, the start pose and the goals in a browser on this machine
viewer:
  port: 8080       # or the next that is free
  seconds: null    # by default until Ctrl-C
