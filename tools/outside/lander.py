"""Gymnasium's own LunarLander heuristic, unchanged, as a base: `env.base=lander.py:control`."""

from gymnasium.envs.box2d.lunar_lander import heuristic

control = heuristic
