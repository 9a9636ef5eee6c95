"""Checks, before anything moves, that a robot has the names, units and rate that a task needs."""

from collections.abc import Mapping

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.deploy.guards import GuardSettings
from residual_rl.deploy.robot import Robot
from residual_rl.deploy.wiring import JointWiring, TaskWiring, Wiring
from residual_rl.tasks.rig import Rig, joint_channels
from residual_rl.tasks.task import Task

_RATE_TOLERANCE = 0.9
_MOST_NAMED = 12


def wire(
    robot: Robot, task: Task, rig: Rig | None, largest_step: Array, guards: GuardSettings
) -> Wiring:
    wiring: Wiring = TaskWiring(task, rig, largest_step)
    if rig is not None and not wiring.inputs.keys() & robot.inputs.keys():
        wiring = JointWiring(task, rig, largest_step, guards)
        for joint in rig.joints:
            offered = joint_channels(joint.name, joint.unit).items()
            wiring.inputs |= {name: unit for name, unit in offered if name in robot.inputs}
    elif guards.joint_limits or min(guards.speed_share, guards.torque_share) < 1:
        raise UserError(
            "this robot takes the task's own commands, not joint commands. Leave out "
            "guards.joint_limits, speed_share and torque_share; guards.rate_share applies"
        )
    _match("reads", wiring.inputs, robot.inputs)
    _match("takes", wiring.outputs, robot.outputs)
    needed_hz = 1.0 / task.spec.control_period_s
    if robot.fastest_hz < _RATE_TOLERANCE * needed_hz:
        raise UserError(
            f"pre-flight: the policy runs at {needed_hz:.4g} Hz, but the robot manages "
            f"{robot.fastest_hz:.3g} Hz. Speed the robot up, or train at a lower rate"
        )
    return wiring


def _match(verb: str, needed: Mapping[str, str], offered: Mapping[str, str]) -> None:
    if missing := [name for name in needed if name not in offered]:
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
