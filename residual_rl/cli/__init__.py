"""What the commands share: Hydra start-up and error reporting."""
