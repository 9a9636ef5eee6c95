"""What a task is built from: its interface and its randomization."""
