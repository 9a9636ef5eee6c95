defaults:
  - quiet_hydra
  - randomization: null
  - _self_

run: null          # a run folder; or choose a task with +env=NAME to see its base alone
bundle: null       # a bundle, in place of a run
episode: null      # its number in compare's report and video, from 1
log: null          # a robot's episode_NNNN.jsonl, in place of an episode
checkpoint: best   # this and the next three as they were given to compare
episodes: null
seed: 0
engine: null
camera: null       # by default the task's first
video:
  seconds: 30      # at most; 0 leaves the video out
  width: 480       # of each panel
  height: 288
view: false        # then show it in 3D, in a browser on this machine
viewer:
  port: 8080       # or the next that is free
  seconds: null    # by default until Ctrl-C
out: null          # the folder; by default a new dated one under replays/
overwrite: false
