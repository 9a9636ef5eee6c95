"""Run folders: their config and files, and the training that fills them."""
