"""Hydra configs for residual-rl."""
