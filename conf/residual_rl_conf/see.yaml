defaults:
  - quiet_hydra
  - randomization: null
  - _self_

images: null   # an earlier images.safetensors, in place of rendering
count: 40000   # images to render
updates: 12000
seed: 0
device: cpu
threads: 0     # for physics; 0 uses every core
out: null      # the folder; by default a new dated one under runs/
