# @package _global_
# SlipperyPush of "Residual Policy Learning" (Silver et al., 2018): friction 0.18 on every geom.
defaults:
  - push
  - override /randomization: slippery

env:
  name: slippery_push
  arm: mocap  # as published
  note: "This base is faulty on purpose: it was tuned for friction 1, and here friction is 0.18."
  default_steps: {on_policy: 1000000, off_policy: 400000, after_stages: 3000000}
