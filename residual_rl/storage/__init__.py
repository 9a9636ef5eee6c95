"""The files that we write and read back: runs, checkpoints, bundles, logs, and their versions."""
