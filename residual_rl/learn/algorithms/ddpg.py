"""Deep deterministic policy gradient (Lillicrap et al., 2016).

Its update is TD3's with one critic, no target noise and no delay, which conf/algo/ddpg.yaml sets.
"""

from residual_rl.learn.algorithms.td3 import TD3

LEARNER = TD3
