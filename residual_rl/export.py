"""Pack a trained run into a bundle, which runs with NumPy and onnxruntime alone.

Example:
  python -m residual_rl.export run=runs/push out=bundles/push
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.export, __doc__)
