"""Finds the frozen policy that `env.base` names, where `env.base_chunks.steps` is given."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Literal

import numpy as np

from residual_rl.config import project, references
from residual_rl.config.definitions import require_defined, require_public
from residual_rl.config.policy_process import PolicyProcess, lerobot_policy, worker
from residual_rl.core.arrays import Array
from residual_rl.core.base_policy import BasePolicy
from residual_rl.core.chunked_base import ChunkedBase, Chunks, Oracle
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse
from residual_rl.core.spec import TaskSpec
from residual_rl.storage.files import read_json
from residual_rl.storage.motor_calibration import is_gripper, motors_of
from residual_rl.task.task import Task

LEROBOT = "lerobot:Policy"


@dataclass(frozen=True)
class _LeRobotOptions:
    """path, calibration: within the project. environment_state: the observation's fields in it."""

    path: str
    calibration: str
    units: Literal["degrees", "percent"] = "degrees"
    environment_state: tuple[str, ...] = ()


def chunked_base(
    label: str, ask: Callable[[Array], Any], chunks: Chunks, rescale: bool
) -> type[BasePolicy]:
    """Return the base that plays the chunks which `ask` gives for (batch, entries) observations."""
    if not chunks.steps or chunks.latency_steps > chunks.steps:
        raise UserError(
            "give env.base_chunks.steps, the steps between two calls of the policy. It must be at "
            "least 1, and at least env.base_chunks.latency_steps"
        )
    members = {"label": label, "rescaled": rescale, "chunks": chunks, "oracle": Oracle(ask)}
    return type("FrozenPolicy", (ChunkedBase,), members)


def code_policy(
    reference: str, options: Mapping[str, Any], chunks: Chunks, task: Task
) -> Callable[[Array], Any]:
    """Return a function of (batch, entries) observations. The policy loads at its first call."""
    if reference == LEROBOT:
        return _lerobot(parse(_LeRobotOptions, options, "env.base_options"), task)
    own = references.own_reference(reference)
    if not own:
        raise UserError(
            f"env.base_chunks is for FILE.py:NAME, an ONNX file or {LEROBOT}, and not {reference}"
        )
    file, name, method = own
    if chunks.process:
        path = project.current().source_file(file)
        require_defined(path, name)
        require_public(name, method)
        process = functools.cache(lambda: PolicyProcess(reference, path, name, method, options))
        return lambda observations: process()(_parts(task.spec, observations), chunks.batched)
    found = references.own_code(file, name, method)
    policy = functools.cache(lambda: worker.bound(found, method, options))
    return lambda rows: worker.answer(policy(), _parts(task.spec, rows), chunks.batched)


def _parts(spec: TaskSpec, observations: Array) -> dict[str, Array]:
    fields = {name: observations[:, part].copy() for name, part in spec.keys.items()}
    return fields or {worker.FLAT: observations.copy()}


def _lerobot(options: _LeRobotOptions, task: Task) -> Callable[[Array], Array]:
    spec = task.spec
    rig = task.rig()
    joints = rig.driven if rig else []
    if spec.action.entries != [f"position.{joint.name}" for joint in joints]:
        raise UserError(f"{LEROBOT} needs a task whose commands are joint positions, such as so101")
    folder = _in_project(options.path)
    if not (folder / "config.json").is_file():
        raise UserError(f"{folder} has no config.json; name a checkpoint's pretrained_model folder")
    _refuse_unsimulated_inputs(folder / "config.json")
    motors = motors_of(_in_project(options.calibration), joints)
    per_unit, at_zero = np.transpose(
        [
            motors[j.name].scale("opening" if is_gripper(j.name) else options.units, j)
            for j in joints
        ]
    )
    positions = spec.observation.indices(f"joint_position.{joint.name}" for joint in joints)
    others = spec.observation.indices(options.environment_state, "observation field")
    file = Path(lerobot_policy.__file__)
    given = {"path": str(folder)}
    process = functools.cache(lambda: PolicyProcess(LEROBOT, file, "Policy", None, given))

    def ask(observations: Array) -> Array:
        features = {
            "observation.state": (observations[:, positions] - at_zero) / per_unit,
            "observation.environment_state": observations[:, others],
        }
        targets = process()(features, batched=True)
        return per_unit * targets + at_zero if targets.shape[-1] == len(joints) else targets

    return ask


def _refuse_unsimulated_inputs(file: Path) -> None:
    """Say at once, and without LeRobot, if a checkpoint reads what the simulator cannot give it."""
    config = read_json(file)
    features = config.get("input_features") or {}
    if not isinstance(features, dict) or not all(isinstance(f, dict) for f in features.values()):
        raise UserError(f"{file} does not list its input_features as LeRobot does; save it again")
    cameras = [name for name, feature in features.items() if feature.get("type") == "VISUAL"]
    if cameras:
        raise UserError(
            f"the policy in {file.parent} reads {', '.join(cameras)}. A residual is learned in "
            "simulation, which cannot show it your cameras' images. Use a policy that was trained "
            "on observation.state and observation.environment_state alone"
        )
    if config.get("n_obs_steps", 1) != 1:
        raise UserError(f"the policy in {file.parent} reads past steps; use one with n_obs_steps=1")


def _in_project(name: str) -> Path:
    """A checkpoint names classes to import, so it is trusted only as the project's code is."""
    path = PurePath(name)
    if path.anchor or ".." in path.parts:
        raise UserError(f"{name} must lie within the project's folder; copy or link it there")
    return project.trusted_folder(LEROBOT) / path
