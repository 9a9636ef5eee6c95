"""Open a latched door by its handle, and hold it open against its closer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.core.layout import XYZ, Field
from residual_rl.core.rotations import (
    euler_from_quaternion,
    matrix_from_quaternion,
    quaternion_from_euler,
)
from residual_rl.core.seeds import Draws
from residual_rl.core.settings import within
from residual_rl.core.spec import TaskSpec
from residual_rl.robot.joint_view import JointView
from residual_rl.robot.rig import Rig
from residual_rl.task.arm_commands import arm_commands
from residual_rl.task.task import Engine, Task
from residual_rl_envs.door import spec
from residual_rl_envs.door.spec import ACTION, ARM_JOINTS, FINGER_JOINTS, OBSERVATION, Arm, Handle

_START_SPREAD_RAD = 0.04
_SIGNS = {"left": 1.0, "right": -1.0, "push": 1.0, "pull": -1.0}


@dataclass(frozen=True)
class Door(Task):
    """`either` draws the hinge's side or the direction anew for each episode.

    reward: `sparse` is -1 until the door is open. `shaped` also counts the hand's distance from the
    handle, and how far the handle and the door have yet to turn.
    arm: `servos` is an arm behind a robot's limits. With `mocap`, a spring draws the hand.
    finger_speed: the limit of each finger, in m/s. The default is what the Panda's model states.
    """

    handle: Handle = "lever"
    hinge: Literal["either", "left", "right"] = "either"
    opening: Literal["either", "push", "pull"] = "either"
    reward: Literal["sparse", "shaped"] = "shaped"
    episode_steps: int = within(1, 100_000, default=80)
    arm: Arm = "servos"
    finger_speed: float = within(0.001, 10.0, default=0.2)

    variables = (Field("handle_offset", XYZ, "m"), Field("bolt_length", (), "m"))
    computed = ("handle_from_grip",)
    rig_options = ("handle", "finger_speed")
    memory: ClassVar[Mapping[str, tuple[int, ...]]] = {"hinge_side": (), "opens_away": ()}

    @property
    def spec(self) -> TaskSpec:
        """The layouts, limits and mirror for this handle."""
        return spec.door_spec(self.handle, self.episode_steps, self.arm)

    def scene(self, engine: str) -> Any:
        """Return the arm and the door. Every engine gets the same scene."""
        from residual_rl_envs.door.model import door_scene

        return door_scene(self.handle, self.arm)

    def rig(self) -> Rig:
        """Return the real set-up for this handle."""
        from residual_rl_envs.door.rig import door_rig

        return door_rig(self.handle, self.finger_speed)

    @property
    def has_servos(self) -> bool:
        """Whether the simulated arm's joints have servos."""
        return self.arm == "servos"

    def shaped_models(self) -> list[tuple[dict[str, float], Any]]:
        """Return the arm at a door of each side and direction."""
        from residual_rl_envs.door.shaped_models import shaped_models

        return shaped_models(self.handle)

    def shape(self, engine: Any, ids: Array, draws: Draws, variables: Mapping[str, Array]) -> None:
        """Hang each new episode's door: its hinge side, its direction, its handle and its bolt."""
        from residual_rl_envs.door.model import hang_door, lengthen_bolt

        if self.handle != "pull":
            lengthen_bolt(engine, ids, variables["bolt_length"][:, 0])
        hang_door(engine, ids, *self._side_and_direction(draws), variables["handle_offset"])

    def reset(
        self, engine: Engine, ids: Array, draws: Draws, variables: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Scatter the arm's start pose, and return each door's `hinge_side` and `opens_away`."""
        side, away = self._side_and_direction(draws)
        spread = draws.uniform("arm", len(ARM_JOINTS), -_START_SPREAD_RAD, _START_SPREAD_RAD)
        spread[:, 0::2] *= side[:, None]  # the other side's episode is this one's mirror image
        engine.set_joint_position(ARM_JOINTS, ids, engine.joint_position(ARM_JOINTS)[ids] + spread)
        return {"hinge_side": side, "opens_away": away}

    def apply(self, engine: Engine, command: Array, memory: Mapping[str, Array]) -> None:
        """Move the hand's target from where the hand is, and set the fingers.

        Commands are -1 to 1.
        """
        grip = engine.motion("grip")
        rotation = euler_from_quaternion(grip.quaternion)
        rotation[:, 0::2] += spec.COMMAND_TURN_RAD * command[:, ACTION["wrist"]]
        rotation[:, 1] = 0.0
        orientation = quaternion_from_euler(rotation)
        hand = command[:, ACTION["hand"]]
        gripper = command[:, ACTION["gripper"]]
        if self.has_servos or isinstance(engine, JointView):
            arm = arm_commands(self, engine, spec.STEPPING)
            arm.step_hand(engine, spec.COMMAND_STEP_M * hand, matrix_from_quaternion(orientation))
            arm.open_gripper(engine, (gripper + 1.0) / 2)
        else:
            position = grip.position + spec.COMMAND_REACH_M * hand
            engine.set_target("hand_target", position, orientation)
            # From fully open at 1 to past closed at -1, so that a thin handle is gripped hard too.
            engine.set_controls(FINGER_JOINTS, 0.018 + 0.022 * gripper)

    def as_sent(
        self, engine: Engine, command: Array, cut: Array, memory: Mapping[str, Array]
    ) -> Array:
        """Return the step, the turn and the opening that the limited targets amount to."""
        move, turn, opening = arm_commands(self, engine, spec.STEPPING).effect_of(engine, cut)
        wrist = turn[:, 0::2] / spec.COMMAND_TURN_RAD
        return command + np.hstack([move / spec.COMMAND_STEP_M, wrist, 2 * opening])

    def observe(self, engine: Engine, memory: Mapping[str, Array]) -> Array:
        """Return the true state of the arm, the handle and the door, shape (batch, entries)."""
        grip = engine.motion("grip")
        observation = OBSERVATION.pack(
            engine.count,
            joint_position=engine.joint_position(ARM_JOINTS),
            grip_position=grip.position,
            grip_rotation=euler_from_quaternion(grip.quaternion),
            grip_velocity=grip.velocity,
            finger_gap=engine.joint_position(FINGER_JOINTS).sum(axis=1),
            handle_position=engine.motion("handle").position,
            handle_angle=0.0 if self.handle == "pull" else engine.joint_position(["latch"]),
            door_angle=engine.joint_position(["hinge"]),
            door_speed=engine.joint_velocity(["hinge"]),
            **memory,
        )
        observation[:, OBSERVATION["handle_type"]] = np.array(get_args(Handle)) == self.handle
        return observation

    def complete(self, observation: Array) -> None:
        """Fill in `handle_from_grip`, in place."""
        handle, grip = (observation[:, OBSERVATION[f"{n}_position"]] for n in ("handle", "grip"))
        observation[:, OBSERVATION["handle_from_grip"]] = handle - grip

    def reward_of(self, truth: Array) -> Array:
        """Return -1 until the door is open.

        Unless sparse, reaching, turning and opening count too.
        """
        sparse = self.succeeded(truth) - 1.0
        if self.reward == "sparse":
            return sparse
        opened = np.clip(truth[:, OBSERVATION["door_angle"]][:, 0] / spec.OPEN_ANGLE_RAD, 0, 1)
        turned = truth[:, OBSERVATION["handle_angle"]][:, 0] / spec.RELEASE_ANGLE_RAD
        unlatched = np.clip(turned + 10.0 * opened, 0.0, 1.0)
        distance = length(truth[:, OBSERVATION["handle_from_grip"]])
        return 0.5 * sparse + (opened - 1.0) + 0.5 * (unlatched - 1.0) - 4.0 * distance

    def succeeded(self, truth: Array) -> Array:
        """Return whether each door stands open past `OPEN_ANGLE_RAD`, shape (batch,)."""
        return truth[:, OBSERVATION["door_angle"]][:, 0] > spec.OPEN_ANGLE_RAD

    def _side_and_direction(self, draws: Draws) -> tuple[Array, Array]:
        side, away = np.sign(draws.uniform("door", 2, -1.0, 1.0)).T
        side[:] = _SIGNS.get(self.hinge, side)
        away[:] = _SIGNS.get(self.opening, away)
        return side, away
