"""A controller's source: the numbers in it, running it with others, and the patch that says so.

It needs only Python's own parser, so a robot's computer can run a bundle with found numbers.
"""
