# Behaviour cloning of demos=PATH. Its other settings are under `cloning`.
name: bc
envs: 1
hidden: [256, 256]
layer_norm: false
