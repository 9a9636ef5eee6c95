"""Train a network that reads part of the observation from cameras, to feed the base.

Examples:
  python -m residual_rl.see +env=door out=vision
  python -m residual_rl.evaluate +env=door policy=base env.vision.estimator=vision/estimator.onnx
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.see, __doc__)
