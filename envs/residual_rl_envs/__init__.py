"""The tasks that ship with residual-rl, one package for each robot."""
