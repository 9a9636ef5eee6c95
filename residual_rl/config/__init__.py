"""Typed settings, the shipped catalogues, a user's project, and the experiment that they name."""
