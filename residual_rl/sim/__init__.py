"""Batched simulation: engines, randomization, environments and their Gymnasium face."""
