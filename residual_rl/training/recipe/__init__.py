"""The stages before the residual, and the choice of what a run ships."""
