defaults:
  - quiet_hydra
  - randomization: null
  - _self_

run: null            # a run folder; or choose a task with +env=NAME to see its base alone
runs: null           # a folder of runs, for a study over seeds and settings
checkpoint: best     # best, latest, or a step
base_params: null    # the retuned base, from residual_rl.tune; by default the run's own,
                     # or tuned now if the run has none for these conditions
search:              # for that tuning, as in residual_rl.tune
  generations: null
  population: null
  episodes: null
  spread: null
episodes: null       # by default env.default_episodes.scoring, or 1000
ceilings: true       # replay the failures, and find what they are due to
sweep_episodes: null # for each point of the parameter sweeps; by default 10 to 100. 0 leaves them out
margin_episodes: null  # at least, under each error of the simulator; by default 20. 0 leaves them out
minutes: null        # for all that follows the verdict. By default 2 for a project's task
                     # or a Gymnasium environment, and else no limit
seed: 0              # which held-out episodes
engine: null         # mujoco, bullet or reference; by default the run's
threads: 0           # 0 uses every core
require: null        # better: exit with status 1 unless the policy beats each rival
camera: null         # by default the task's first
video:
  episodes: 2        # typical ones; 0 leaves the video out
  lost: 1            # further ones, in which the policy failed
  seconds: 10        # of each, at most
  width: 360         # of each panel
  height: 288
  gif: false         # also write comparison.gif
out: null            # the folder; by default a new dated one under comparisons/
overwrite: false
