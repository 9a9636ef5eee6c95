defaults:
  - quiet_hydra
  - randomization: null
  - _self_

inspect: null          # a file or folder to sum up; with +env=NAME, to check against that task too
convert: null          # a file or folder to rewrite; with +env=NAME, in that task's terms
record: null           # base, keyboard, gamepad, or a run or bundle folder
format: logs           # what convert and record write: logs or minari
columns: null          # convert reads CSV, bags or LeRobot joints by these rules, as identify does
out: null              # inspect: a .json file. Otherwise a folder; by default a dated one in demos/
overwrite: false       # the .json file

episodes: 10           # to record
only_successes: false
images: false          # record env.vision.cameras too, for train pixels=true
base: scripted         # or none: a person drives alone, and the bound is the whole range
base_params: null      # a file from residual_rl.tune
seed: 0
engine: null           # by default the run's, or the task's
threads: 0             # 0 uses every core

speed: 0.25            # a person's simulation runs at this share of real time
keys: [ws, ad, rf, oc, tg, yh, uj, ik, pl]  # up and down, for each entry of the residual
axes: [-2, -1, -5, 4]  # a gamepad's axis for each, counted from 1; minus reverses it
