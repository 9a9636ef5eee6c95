# A task alone, with no command's settings: what gymnasium.make starts from.
defaults:
  - randomization: null
  - _self_
