"""The stages of a run, checkpoint selection, fine-tuning, and training on a cluster."""
