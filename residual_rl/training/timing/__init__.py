"""Keeps a run within `minutes`: its measured pace, its plan, and the clock that follows it."""
