"""Margins: how a policy and its base fare where the simulator is wrong in standard ways."""
