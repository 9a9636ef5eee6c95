"""The physics engines: MuJoCo, PyBullet, and any Gymnasium environment."""
