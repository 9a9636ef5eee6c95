defaults:
  - quiet_hydra
  - algo: ppo
  - randomization: null
  - _self_

out: null                  # the run folder; by default a new dated one under runs/
resume: null               # a run folder to continue
seed: 0
recipe: full               # retune, predictor, retune, trim, residual; or residual, for that alone
steps: null                # of the residual, over all simulations; by default env.default_steps.
                           # With fewer, the other stages shrink too
minutes: null              # that the whole run may take, in place of steps. By default at most 10
                           # for a project's task or a Gymnasium environment, and else no limit
plan: null                 # a run that had a time limit: take its counts, to repeat it exactly
base: scripted             # or none, to learn from scratch
base_params: null          # a file from residual_rl.tune; the first retuning is then skipped
engine: mujoco             # or bullet, or reference: the task's full model
logs: null                 # rollout logs, with which an off-policy learner's replay starts
demos: null                # demonstrations: a file, or a folder that is watched while training
agent_demos: null          # the same for an agent's episodes, which algo=ppod may later drop
device: cpu
threads: 0                 # cores to use; 0 uses all

stages:                    # of recipe=full; false skips one
  retune: true
  predictor: true
  retune_again: true
  trim: true
  margins: true            # keep no stage that falls below the base under errors of the simulator
  derive: true             # work out the residual's steps, history and learner settings from the task
  enough: 0.98             # above this success, the trim is skipped, and the residual trains under
                           # the errors that still cause failures; 1 if steps= is given
  patience: 3              # the residual stops after this many evaluations with no gain; null with
                           # steps=, minutes= or derive: false
deadline: null             # reward success at the time limit, and show the actor the clock.
                           # By default on for recipe=full, where success is the objective and
                           # an episode has up to 128 steps
replay_failures: null      # train again on episodes that failed, as far as failures are rare.
                           # By default on for recipe=full, where success is the objective
history: 3                 # past steps that the actor sees
pixels: false              # the actor sees the task's cameras too; env.vision sets them up
symmetry: true             # train on mirrored or rotated images too
privileged_critic: true    # the critic sees the true state and the drawn parameters
normalization: running     # or fixed (from rollouts of the base), or none
normalization_floor: 0.01  # least standard deviation
penalties:                 # reward lost per step
  size: 0.02               # times the residual's mean square
  jerk: 0.02               # times the mean square of the command's second difference
cloning:                   # of the demonstrations, before any other learning
  updates: null            # by default 4000, or 0 for a learner with another use for them
  batch_size: 256
  learning_rate: 2.0e-3
  validation: 0.1          # the share of episodes that only choose when to stop
evaluation:
  times: 10                # evaluations and checkpoints over the run
  episodes: 256            # in each; these rank the checkpoints
  final_episodes: 1000     # held out, for result.json
adr:                       # automatic domain randomization; evaluation keeps the declared ranges
  enabled: false
  success: 0.7             # at a range's end, for it to move out; below half this it moves back
  episodes: 40             # at an end, for each decision
  most: 4.0                # times as far out as declared
cluster:                   # workers on a running Ray cluster; they change no result
  address: auto
  samplers: 0              # play the searches, the scores and the rollouts
  evaluators: 0            # score checkpoints while training goes on
