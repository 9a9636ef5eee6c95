"""Checks, before anything moves, that a robot has the names, units and rate that a task needs."""

import dataclasses
import math
from collections.abc import Mapping

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.robot import Robot
from residual_rl.deploy.wiring import JointWiring, TaskWiring, Wiring
from residual_rl.robot.limits import RunLimits
from residual_rl.robot.rig import Rig, joint_channels
from residual_rl.storage.manifest import Manifest
from residual_rl.task.task import Task, measured_fields

_RATE_TOLERANCE = 0.9
_MOST_NAMED = 12


def complete_rig(manifest: Manifest, task: Task) -> Rig:
    """Return a bundle's rig, or an empty one. Format 1 did not mark endless joints and grips."""
    rig = manifest.rig or Rig(joints=())
    if manifest.format_version > 1 or not rig.joints:
        return rig
    if rig.arm is None:
        today = {joint.name: joint for joint in (task.rig() or rig).joints}
        roles = [(today[j.name].endless, today[j.name].grips) for j in rig.joints]
    else:  # an arm's model needs a simulator, which a robot's computer may lack
        roles = [
            (
                joint.high == -joint.low == 2 * math.pi,
                index >= len(rig.arm.axes) and joint.unit == "m",
            )
            for index, joint in enumerate(rig.joints)
        ]
    joints = (
        dataclasses.replace(joint, endless=endless, grips=grips)
        for joint, (endless, grips) in zip(rig.joints, roles, strict=True)
    )
    return dataclasses.replace(rig, joints=tuple(joints))


def limits_of_run(manifest: Manifest, task: Task) -> RunLimits | None:
    """Return the limits on the joints under which a bundle's policy was trained, if it met any."""
    limits = parse(RunLimits, manifest.env.get("guards", {}), "env.guards")
    return limits if limits.simulated and task.has_servos else None


def wire(
    robot: Robot,
    task: Task,
    rig: Rig,
    run_limits: RunLimits | None,
    largest_step: Array,
    guards: GuardSettings,
    simulated: bool,
) -> Wiring:
    """Return the wiring that fits a connected robot, or raise a `UserError` with the mismatch."""
    bounded = (  # a servo that cannot turn without end makes its joint an ordinary one
        dataclasses.replace(j, endless=False) if f"position.{j.name}" in robot.limits else j
        for j in rig.joints
    )
    rig = dataclasses.replace(rig, joints=tuple(bounded))
    wiring: Wiring
    layout = task.spec.observation
    measured = {layout.entries[index] for index in layout.indices(measured_fields(task))}
    if rig.joints and not robot.inputs.keys() & measured - rig.sensor_inputs.keys():
        wiring = JointWiring(task, rig, run_limits, largest_step, guards)
        _require_passive_joints(rig, robot)
        for joint in rig.for_drivers().joints:
            offered = joint_channels(joint.name, joint.unit).items()
            wiring.inputs |= {name: unit for name, unit in offered if name in robot.inputs}
    else:
        wiring = TaskWiring(task, rig, run_limits, largest_step, guards, simulated)
    _match("reads", wiring.inputs, robot.inputs)
    _match("takes", wiring.outputs, robot.outputs)
    wiring.narrow(robot.limits)
    needed_hz = 1.0 / task.spec.control_period_s
    if robot.fastest_hz < _RATE_TOLERANCE * needed_hz:
        raise UserError(
            f"pre-flight: the policy runs at {needed_hz:.4g} Hz, but the robot manages "
            f"{robot.fastest_hz:.3g} Hz. Speed the robot up, or train at a lower rate"
        )
    return wiring


def _require_passive_joints(rig: Rig, robot: Robot) -> None:
    """Say how to do without an encoder, if those of passive joints are all that is missing."""
    missing = [j for j in rig.for_drivers().joints if f"position.{j.name}" not in robot.inputs]
    if missing and rig.arm is None and not any(joint.max_speed for joint in missing):
        names = _listed([f"position.{joint.name}" for joint in missing])
        raise UserError(
            f"pre-flight: the robot reads no {names}, and no tracked handle shows such a passive "
            "joint. Have the driver give it. Or add BodyPose(HANDLE) to the task's parts, or the "
            "joint to env.simulator_only, and then train and export again"
        )


def _match(verb: str, needed: Mapping[str, str], offered: Mapping[str, str]) -> None:
    missing = [name for name in needed if name not in offered]
    if missing:
        others = _listed([name for name in offered if name not in needed]) or "nothing else"
        raise UserError(
            f"pre-flight: the robot {verb} no {_listed(missing)}. It {verb} {others}. "
            "Check the names in the robot's settings"
        )
    for name, unit in needed.items():
        if offered[name] != unit:
            raise UserError(
                f"pre-flight: the robot {verb} {name} in '{offered[name]}', but the policy "
                f"needs '{unit}'. Convert it in the driver"
            )


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
