name: sim
engine: null     # mujoco, bullet or reference; by default that of training
real_time: null  # false runs as fast as it can; by default true for rollout, and false for finetune
