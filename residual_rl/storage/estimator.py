"""A network from `residual_rl.see`, which reads observation entries from images."""

from pathlib import Path

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.layout import Layout
from residual_rl.core.vision import Estimator, Vision
from residual_rl.storage.bundle import onnx_session
from residual_rl.storage.onnx_files import read_whole_network


def onnx_estimator(path: Path, vision: Vision, layout: Layout) -> Estimator:
    """Return the file's network as a function of images and known entries, a row of each.

    It gives the entries of `layout` that `vision.estimates` names, in their own units.
    """
    known, wanted = (len(layout.indices(names)) for names in (vision.known, vision.estimates))
    network = read_whole_network(path)

    def estimate(images: Array, numbers: Array) -> Array:
        inputs = {"image": images.astype(np.float32), "known": numbers.astype(np.float32)}
        return session.run(None, inputs)[0]

    try:
        session = onnx_session(network)
        estimate(np.zeros((1, *vision.shape)), np.zeros((1, known))).reshape(wanted)
    except Exception:  # onnxruntime's errors share no narrower class
        raise UserError(
            f"{path} is no estimator for this task's env.vision; make one with residual_rl.see"
        ) from None
    return estimate
