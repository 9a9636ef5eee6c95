# A residual that is uniform within its bound. It learns nothing, so steps=0 is enough.
name: random
envs: 64
