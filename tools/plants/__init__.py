"""Test plants: robots that share no code and no model file with training. Never train on them."""
