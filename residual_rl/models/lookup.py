"""Finds a model's elements by the names that a user gives, and its state at the start."""

from typing import Any

import mujoco
import numpy as np

from residual_rl.core.errors import unknown_name

_PLURALS = {"body": "bodies"}


def named(spec: mujoco.MjSpec, kind: str, name: str, asker: str) -> Any:
    """Return the body, geom, site or joint of this name, or say which there are to `asker`."""
    found = getattr(spec, kind)(name)
    if found is None:
        valid = (one.name for one in getattr(spec, _PLURALS.get(kind, f"{kind}s")) if one.name)
        raise unknown_name(f"{kind} for {asker}", name, valid)
    return found


def at_start(model: mujoco.MjModel) -> mujoco.MjData:
    """Return the model's data in its first keyframe, with every pose worked out."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_kinematics(model, data)
    return data


def set_start(spec: mujoco.MjSpec, model: mujoco.MjModel, qpos: Any) -> None:
    """Make `qpos` the first keyframe, with every servo holding it. `model` is `spec`, compiled."""
    key = spec.keys[0]
    key.qpos = qpos
    key.ctrl = qpos[model.jnt_qposadr[model.actuator_trnid[:, 0]]]


def settle_filters(spec: mujoco.MjSpec) -> None:
    """Start each servo that filters its target at that target. From zero, its joint would lurch."""
    model = spec.compile()
    spec.keys[0].act = np.repeat(model.key_ctrl[0], model.actuator_actnum)
