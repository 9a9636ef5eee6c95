"""Gymnasium's own state machine for BipedalWalker, unchanged."""

from gymnasium.envs.box2d.bipedal_walker import BipedalWalkerHeuristics

Gait = BipedalWalkerHeuristics
