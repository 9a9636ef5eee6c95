"""The Fetch tasks. They differ in what is on the table and in where episodes start and aim."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.core.errors import UserError
from residual_rl.core.rotations import (
    euler_from_quaternion,
    matrix_from_quaternion,
    quaternion_from_euler,
)
from residual_rl.core.seeds import Draws
from residual_rl.core.settings import within
from residual_rl.core.spec import ACHIEVED_GOAL, DESIRED_GOAL, TaskSpec
from residual_rl.robot.joint_view import JointView
from residual_rl.robot.rig import Rig
from residual_rl.task.arm_commands import ArmCommands, arm_commands
from residual_rl.task.task import Engine, Task
from residual_rl_envs.fetch import setups
from residual_rl_envs.fetch.spec import (
    COMMAND_STEP_M,
    CONTROL_PERIOD_S,
    TILTING,
    UPRIGHT,
    fetch_spec,
)
from residual_rl_envs.fetch.welded_hand import HAND_JOINTS, drag_hand

SUCCESS_RADIUS_M = 0.05
_FINGER_JOINTS = ("right_finger", "left_finger")
_TRACKING_ERROR_M = 0.008
_SERVO_LAG_S = 0.03
_POINTING_DOWN = np.array([[0.0, 0.0, 1.0], [0.0, 1.0, 0.0], [-1.0, 0.0, 0.0]])
# Enough tries that rejection sampling fails less than once in 1e9 episodes.
_TRIES = 96


@dataclass(frozen=True)
class FetchTask(Task):
    """reward: `sparse` is -1 until the goal is met and `dense` is minus the distance to it, as in
    Gymnasium-Robotics. `shaped` is sparse plus five times dense.
    physics_step_s: the lean model's step, if not the task's own.
    arm: `servos` is a jointed arm behind a robot's limits. With `mocap`, a weld draws the hand.
    finger_speed: the limit of each finger, in m/s.
    """

    reward: Literal["sparse", "dense", "shaped"] = "shaped"
    episode_steps: int = within(1, 100_000, default=50)
    physics_step_s: float | None = None
    arm: setups.Arm = "servos"
    finger_speed: float = within(0.001, 10.0, default=0.2)

    setup: ClassVar[setups.Setup]
    engines: ClassVar[tuple[str, ...]] = ("mujoco", "reference", "bullet")
    rig_options = ("finger_speed",)
    computed = (ACHIEVED_GOAL, "object_from_grip", "hook_from_grip")
    memory: ClassVar[Mapping[str, tuple[int, ...]]] = {"goal": (3,)}

    @functools.cached_property
    def spec(self) -> TaskSpec:
        """The layouts, limits and mirror of this set-up."""
        return fetch_spec(self.setup, self.episode_steps, self.arm)

    def scene(self, engine: str) -> Any:
        """Return the whole robot for "reference", and the lean model for any other engine."""
        from residual_rl_envs.fetch.scene import fetch_scene

        return fetch_scene(self.setup, self.arm, engine, self.physics_step_s, SUCCESS_RADIUS_M)

    def rig(self) -> Rig:
        """Return the real set-up: the arm's joints, and the objects to track."""
        from residual_rl_envs.fetch.rig import fetch_rig

        return fetch_rig(self.setup, self.finger_speed)

    @property
    def has_servos(self) -> bool:
        """Whether the simulated arm has joints and servos."""
        return self.arm == "servos"

    @property
    def servo_lag_s(self) -> float:
        """A step moves the hand's target, which the servos reach this much later."""
        return _SERVO_LAG_S if self.has_servos else 0.0

    def shaped_models(self) -> list[tuple[dict[str, float], Any]]:
        """Return the whole robot at its table."""
        return [({}, self.scene("reference").model)]

    def start_and_goal(self, draws: Draws) -> tuple[Array, Array]:
        """Return the object's (x, y) and the goal, whose z is its height above a lying object."""
        raise NotImplementedError

    def reset(
        self, engine: Engine, ids: Array, draws: Draws, variables: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Put the object upright at its start, and return each `goal`, (len(ids), 3), in metres."""
        start, goal = self.start_and_goal(draws)
        resting = self._resting_height(engine, ids)
        upright = np.tile([1.0, 0.0, 0.0, 0.0], (len(ids), 1))
        engine.set_joint_position(["object"], ids, np.column_stack([start, resting, upright]))
        goal[:, 2] += resting
        return {"goal": goal}

    def place(self, engine: Engine, observation: Array, memory: Mapping[str, Array]) -> None:
        """Put the hand and the objects where the observations show them."""
        if not (self.has_servos or engine.has_joint(HAND_JOINTS[0])):
            raise UserError("an observation does not show the arm's pose; use engine=mujoco")
        seen = {
            name: observation[:, self.spec.observation[name]]
            for name in self.spec.observation.names
        }
        ids = np.arange(engine.count)
        hand_velocity = seen["grip_velocity"] / CONTROL_PERIOD_S
        memory["goal"][...] = seen[DESIRED_GOAL]
        hand = self._as_reported(seen["grip_position"], -hand_velocity)
        if self.has_servos:
            self._arm_commands(engine).place_hand(engine, hand, hand_velocity, _POINTING_DOWN)
        else:
            engine.set_joint_position(HAND_JOINTS, ids, hand - self.setup.grip_start)
            engine.set_joint_velocity(HAND_JOINTS, ids, hand_velocity)
        if self.setup.gripper_moves:
            engine.set_joint_position(_FINGER_JOINTS, ids, seen["finger_position"])
            engine.set_joint_velocity(
                _FINGER_JOINTS, ids, seen["finger_velocity"] / CONTROL_PERIOD_S
            )
        for name in self._bodies:
            velocity = seen[f"{name}_velocity"] / CONTROL_PERIOD_S + hand_velocity
            position = self._as_reported(seen[f"{name}_position"], -velocity).copy()
            turn = quaternion_from_euler(seen[f"{name}_rotation"])
            axes = matrix_from_quaternion(turn)
            if name == "object":
                # A tracker's noise must not drop a lying object, or press it into the table.
                resting = self._resting_height(engine, ids)
                lies = (position[:, 2] - resting) ** 2 < _TRACKING_ERROR_M**2
                lies &= (np.abs(axes[:, 2]).max(axis=1) > 0.9999) & (velocity[:, 2] ** 2 < 1e-4)
                position[lies, 2] = resting[lies]
            spin = (seen[f"{name}_spin"][:, None] @ axes)[:, 0] / CONTROL_PERIOD_S
            engine.set_joint_position([name], ids, np.hstack([position, turn]))
            engine.set_joint_velocity([name], ids, np.hstack([velocity, spin]))

    def apply(self, engine: Engine, command: Array, memory: Mapping[str, Array]) -> None:
        """Move the hand's target, and set the fingers.

        Commands are -1 to 1.
        """
        if self.has_servos or isinstance(engine, JointView):
            move = COMMAND_STEP_M * command[:, :3]
            self._arm_commands(engine).step_hand(engine, move, _POINTING_DOWN)
        else:
            grip = engine.motion("grip")
            reported = self._as_reported(grip.position, grip.velocity)
            drag_hand(engine, command[:, :3], reported, self.setup)
        if self.has_servos:
            self._arm_commands(engine).open_gripper(engine, (command[:, 3:] + 1.0) / 2)
        elif self.setup.gripper_moves:  # the v4 tasks step each finger from where it is, in metres
            opening = engine.joint_position(_FINGER_JOINTS) + command[:, 3:]
            engine.set_controls(_FINGER_JOINTS, opening)
        elif engine.has_joint(_FINGER_JOINTS[0]):
            engine.set_joint_position(_FINGER_JOINTS, np.arange(engine.count), np.zeros(2))

    def as_sent(
        self, engine: Engine, command: Array, cut: Array, memory: Mapping[str, Array]
    ) -> Array:
        """Return the step and the opening that the limited targets amount to."""
        move, _, opening = self._arm_commands(engine).effect_of(engine, cut)
        return command + np.hstack([move / COMMAND_STEP_M, 2 * opening])

    def observe(self, engine: Engine, memory: Mapping[str, Array]) -> Array:
        """Return the true observation, shape (batch, entries). Velocities are per control step."""
        grip = engine.motion("grip")
        values = {
            DESIRED_GOAL: memory["goal"],
            "grip_position": self._as_reported(grip.position, grip.velocity),
            "grip_velocity": grip.velocity * CONTROL_PERIOD_S,
        }
        if self.setup.gripper_moves:
            values["finger_position"] = engine.joint_position(_FINGER_JOINTS)
            values["finger_velocity"] = engine.joint_velocity(_FINGER_JOINTS) * CONTROL_PERIOD_S
        for name in self._bodies:
            body = engine.motion(name)
            values[f"{name}_position"] = self._as_reported(body.position, body.velocity)
            values[f"{name}_rotation"] = euler_from_quaternion(body.quaternion)
            values[f"{name}_velocity"] = (body.velocity - grip.velocity) * CONTROL_PERIOD_S
            values[f"{name}_spin"] = body.angular_velocity * CONTROL_PERIOD_S
        return self.spec.observation.pack(engine.count, **values)

    def complete(self, observation: Array) -> None:
        """Fill in each object's offset from the grip and the achieved goal, in place."""
        layout = self.spec.observation
        grip = observation[:, layout["grip_position"]]
        for name in self._bodies:
            position = observation[:, layout[f"{name}_position"]]
            observation[:, layout[f"{name}_from_grip"]] = position - grip
        achieved = "object_position" if self.setup.object else "grip_position"
        observation[:, layout[ACHIEVED_GOAL]] = observation[:, layout[achieved]]

    def reward_of(self, truth: Array) -> Array:
        """Return -1 off the goal (sparse), minus the distance in metres (dense), or both."""
        distance = self._distance(truth)
        sparse = -(distance > SUCCESS_RADIUS_M).astype(float)
        return {"sparse": sparse, "dense": -distance, "shaped": sparse - 5 * distance}[self.reward]

    def succeeded(self, truth: Array) -> Array:
        """Return whether the achieved goal is within `SUCCESS_RADIUS_M` of the goal, (batch,)."""
        return self._distance(truth) < SUCCESS_RADIUS_M

    def _arm_commands(self, engine: Engine) -> ArmCommands:
        return arm_commands(self, engine, UPRIGHT if self.setup.hook else TILTING)

    def _resting_height(self, engine: Engine, ids: Array) -> Array:
        # A resting object sinks 0.1 mm into the table's soft contact.
        return setups.TABLE_TOP + engine.geom_size("object")[ids, 1] - 0.0001

    def _distance(self, truth: Array) -> Array:
        layout = self.spec.observation
        return length(truth[..., layout[ACHIEVED_GOAL]] - truth[..., layout[DESIRED_GOAL]])

    @property
    def _bodies(self) -> list[str]:
        bodies = [] if self.setup.object is None else ["object"]
        return [*bodies, "hook"] if self.setup.hook else bodies

    def _as_reported(self, position: Array, velocity: Array) -> Array:
        # With a moving gripper, the v4 tasks use positions that are one 2 ms physics step old.
        is_old = self.setup.gripper_moves and not self.has_servos
        return position - 0.002 * velocity if is_old else position

    def _around_hand(self, draws: Draws, start: float, goal: float) -> tuple[Array, Array]:
        """Draw within squares around the hand, with the object at least 10 cm from it."""
        hand = np.array(self.setup.grip_start[:2])
        offsets = draws.uniform("start", 2 * _TRIES, -start, start).reshape(-1, _TRIES, 2)
        target = hand + draws.uniform("goal", 2, -goal, goal)
        return hand + _first(offsets, length(offsets) >= 0.1), np.pad(target, ((0, 0), (0, 1)))


def _first(candidates: Array, acceptable: Array) -> Array:
    return candidates[np.arange(len(candidates)), acceptable.argmax(axis=1)]


class Reach(FetchTask):
    """Bring the hand to a point in the air."""

    setup = setups.REACH

    def reset(
        self, engine: Engine, ids: Array, draws: Draws, variables: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Return each `goal`, within 15 cm of the hand's start along each axis."""
        return {"goal": np.array(self.setup.grip_start) + draws.uniform("goal", 3, -0.15, 0.15)}


class Push(FetchTask):
    """Push a block to a goal on the table."""

    setup = setups.PUSH

    def start_and_goal(self, draws: Draws) -> tuple[Array, Array]:
        """Return the block's start, (batch, 2), and its goal, (batch, 3), in metres.

        Both are within 15 cm of the hand's start along each axis. The goal's z is above a lying
        block.
        """
        return self._around_hand(draws, start=0.15, goal=0.15)


@dataclass(frozen=True)
class Slide(FetchTask):
    """Strike a puck so that it comes to rest at a distant goal."""

    # The far goals need a faster strike than a real Fetch's joints can make.
    arm: setups.Arm = "mocap"
    setup = setups.SLIDE

    def start_and_goal(self, draws: Draws) -> tuple[Array, Array]:
        """Return the puck's start, (batch, 2), and a goal centred 40 cm further out, (batch, 3)."""
        start, goal = self._around_hand(draws, start=0.1, goal=0.3)
        goal[:, 0] += 0.4
        return start, goal


class PickAndPlace(FetchTask):
    """Grasp a block, and bring it to a goal on the table or in the air."""

    setup = setups.PICK_AND_PLACE

    def start_and_goal(self, draws: Draws) -> tuple[Array, Array]:
        """Return the start, (batch, 2), and the goal, (batch, 3).

        Half are up to 45 cm in the air.
        """
        start, goal = self._around_hand(draws, start=0.15, goal=0.15)
        coin, height = draws.uniform("in_the_air", 2).T
        goal[:, 2] = np.where(coin < 0.5, 0.45 * height, 0.0)
        return start, goal


@dataclass(frozen=True)
class Hook(FetchTask):
    """The block starts beyond the arm's reach, where Silver et al. (2018) put it."""

    episode_steps: int = within(1, 100_000, default=100)
    setup = setups.HOOK
    # Hook, block, fingers and table all touch, with more frictions than PyBullet can keep apart.
    engines = ("mujoco", "reference")

    def start_and_goal(self, draws: Draws) -> tuple[Array, Array]:
        """Return the start, (batch, 2), and a goal on the table, (batch, 3), well apart."""
        goal = np.array([1.65, 0.75]) + draws.uniform("goal", 2, -0.05, 0.05)
        shares = draws.uniform("start", 2 * _TRIES).reshape(-1, _TRIES, 2)
        starts = np.array([1.75, 0.70]) + np.array([0.15, 0.10]) * shares
        start = _first(starts, length(starts - goal[:, None]) >= 0.1)
        return start, np.pad(goal, ((0, 0), (0, 1)))
