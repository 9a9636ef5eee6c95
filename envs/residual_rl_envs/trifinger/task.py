"""Move the cube to a goal pose, and hold it there."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from residual_rl.core.arrays import Array, direction, length, limit_length
from residual_rl.core.layout import Field
from residual_rl.core.rotations import (
    cross,
    matrix_from_quaternion,
    quaternion_from_matrix,
    turn_from_matrix,
)
from residual_rl.core.seeds import Draws
from residual_rl.core.settings import within
from residual_rl.core.spec import ACHIEVED_GOAL, DESIRED_GOAL, TaskSpec
from residual_rl.robot.rig import Rig
from residual_rl.task.task import Engine, Task
from residual_rl_envs.trifinger import camera, challenge, robot
from residual_rl_envs.trifinger.rig import RIG
from residual_rl_envs.trifinger.robot import JOINTS
from residual_rl_envs.trifinger.spec import (
    COST,
    CUBE_AXES,
    DROPS,
    GOAL_AXES,
    LEVERS,
    TIPS,
    TIPS_FROM_CUBE,
    ActionType,
    orientation,
    span,
    trifinger_spec,
)

SUCCESS_RADIUS_M = 0.02
SUCCESS_ANGLE_RAD = 0.4
# Heights above the cube's resting place, at which it counts as lifted and as back on the floor.
_LIFTED_M = 0.015
_LANDED_M = 0.003
_ONE_GRASP_S = 4.0
_REGRASPING_S = 14.0
_POSE = ("cube_position", *CUBE_AXES)


@dataclass(frozen=True)
class TriFinger(Task):
    """frame_skip: for how many of the robot's 1 ms ticks a command is held.

    reward: `cost` is minus the challenge's cost. `shaped` is ten times that, and also charges for
    the last centimetre, and for fingertips that are away from the cube or slide up it.
    episode_seconds: None for as long as the base needs to settle at this difficulty.
    """

    difficulty: int = within(1, 4, default=3)
    action_type: ActionType = "torque"
    frame_skip: int = within(1, 100, default=20)
    reward: Literal["cost", "shaped"] = "shaped"
    drop_penalty: float = within(0.0, default=0.0)
    episode_seconds: float | None = within(0.1, 1000.0, default=4.0)
    scoring_seconds: float = within(0.1, 1000.0, default=120.0)

    engines = ("mujoco", "bullet")
    variables = (Field("extra_camera_delay", (), "s"),)
    computed = (ACHIEVED_GOAL, *TIPS, *TIPS_FROM_CUBE, "turn_to_goal", *LEVERS)
    optional = ("torque", "position", *GOAL_AXES)
    memory: ClassVar[Mapping[str, tuple[int, ...]]] = {
        "goal": (3,),
        "goal_orientation": (3, 3),
        "resting_height": (),
        "lifted": (),
        **camera.MEMORY,
    }

    @functools.cached_property
    def spec(self) -> TaskSpec:
        """The layouts, limits and three-fold symmetry for these options."""
        return trifinger_spec(
            self.action_type,
            self._full_pose,
            self.frame_skip,
            self.episode_seconds or (_REGRASPING_S if self._full_pose else _ONE_GRASP_S),
            self.scoring_seconds,
        )

    def for_scoring(self) -> "TriFinger":
        """Return the task with episodes of `scoring_seconds`."""
        return dataclasses.replace(self, episode_seconds=self.scoring_seconds)

    def scene(self, engine: str) -> Any:
        """Return the robot, with position servos if the action type has positions."""
        from residual_rl_envs.trifinger.model import trifinger_scene

        servos = "position" in self.spec.action
        return trifinger_scene(servos, self.frame_skip, self._full_pose, SUCCESS_RADIUS_M)

    def rig(self) -> Rig:
        """Return the TriFingerPro's joints and its cube."""
        return RIG

    def reset(
        self, engine: Engine, ids: Array, draws: Draws, variables: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Put the cube at its start, and return each episode's goal and camera state."""
        start, axes = challenge.start(draws)
        resting = engine.geom_size("cube")[ids, 2]
        pose = np.column_stack([start, resting, quaternion_from_matrix(axes)])
        engine.set_joint_position(["cube"], ids, pose)
        goal, goal_orientation = challenge.goal(draws, self.difficulty)
        # On the floor means resting on it, whatever this episode's cube measures.
        goal[:, 2] = resting if self.difficulty == 1 else np.maximum(goal[:, 2], resting)
        return {
            "goal": goal,
            "goal_orientation": goal_orientation,
            "resting_height": resting,
            "lifted": np.zeros(len(ids)),
            **camera.switch_on(draws, variables["extra_camera_delay"][:, 0]),
        }

    def apply(self, engine: Engine, command: Array, memory: Mapping[str, Array]) -> None:
        """Drive the joints by torques in N m, position targets in radians, or both."""
        # The model's motors subtract the terms of the position loop that follow the joint's state.
        action = self.spec.action
        gains = {"torque": 1.0, "position": np.tile(robot.POSITION_GAIN, 3)}
        drive = np.sum([gains[name] * command[:, action[name]] for name in action.names], axis=0)
        engine.set_controls(JOINTS, drive)
        if self._full_pose:
            turned = quaternion_from_matrix(memory["goal_orientation"])
            engine.set_target("goal", memory["goal"], turned)

    def observe(self, engine: Engine, memory: Mapping[str, Array]) -> Array:
        """Return the true joints, cube pose and goal, shape (batch, entries)."""
        layout = self.spec.observation
        cube = engine.joint_position(["cube"])
        observation = layout.pack(
            engine.count,
            joint_position=engine.joint_position(JOINTS),
            joint_velocity=engine.joint_velocity(JOINTS),
            cube_position=cube[:, :3],
            desired_goal=memory["goal"],
        )
        observation[:, span(layout, CUBE_AXES)] = matrix_from_quaternion(cube[:, 3:]).mT.reshape(
            -1, 9
        )
        if self._full_pose:
            observation[:, span(layout, GOAL_AXES)] = memory["goal_orientation"].mT.reshape(-1, 9)
        return observation

    def sense(
        self, truth: Array, ids: Array, draws: Draws, memory: Mapping[str, Array], first: bool
    ) -> Array:
        """Return the truth with the cube's pose as the robot's cameras report it."""
        reading = truth.copy()
        pose = span(self.spec.observation, _POSE)
        elapsed_s = None if first else self.spec.control_period_s
        reading[:, pose] = camera.see(truth[:, pose], ids, draws, memory, elapsed_s)
        return reading

    def complete(self, observation: Array) -> None:
        """Fill in the fingertips and all that follows from the joints and the cube, in place."""
        layout = self.spec.observation
        cube = observation[:, layout["cube_position"]]
        fingers = robot.Fingers(observation[:, layout["joint_position"]].reshape(-1, 3, 3))
        tips = fingers.tips()
        axes = orientation(layout, observation, CUBE_AXES)
        arms = tips - cube[:, None]
        observation[:, layout[ACHIEVED_GOAL]] = cube
        observation[:, span(layout, TIPS)] = tips.reshape(-1, 9)
        observation[:, span(layout, TIPS_FROM_CUBE)] = arms.reshape(-1, 9)
        # A high power picks out the nearest face, and passes smoothly round an edge.
        forces = [-direction(direction(arms @ axes) ** 7) @ axes.mT, np.array([0.0, 0.0, 1.0])]
        if self._full_pose:
            turn = turn_from_matrix(orientation(layout, observation, GOAL_AXES) @ axes.mT)
            observation[:, layout["turn_to_goal"]] = turn
            forces.append(cross(limit_length(2.0 * turn, 1.0)[:, None], direction(arms)))
        jacobians = fingers.jacobians()
        for name, force in zip(LEVERS, forces, strict=False):
            observation[:, layout[name]] = (jacobians @ force[..., None]).reshape(-1, 9)

    def reward_of(self, truth: Array) -> Array:
        """Return minus the challenge's cost or, unless `reward` is "cost", a shaped form of it."""
        to_goal, turn = self._errors(truth)
        cost = challenge.cost(to_goal, turn)
        if self.reward == "cost":
            return -cost
        tips = truth[:, span(self.spec.observation, TIPS_FROM_CUBE)].reshape(-1, 3, 3)
        slipped = np.clip(tips[..., 2].mean(axis=1) + 0.005, 0.0, 0.04)
        grip = 10.0 * self._gaps(truth).mean(axis=1) + 25.0 * slipped
        return -10.0 * cost - 0.2 * np.tanh(length(to_goal) / 0.01) - grip

    def measure(self, truth: Array, memory: Mapping[str, Array]) -> dict[str, Array]:
        """A drop: the cube was lifted towards a goal in the air, and is back on the floor."""
        height = truth[:, self.spec.observation["cube_position"]][:, 2] - memory["resting_height"]
        aloft = memory["goal"][:, 2] - memory["resting_height"] > _LIFTED_M
        dropped = (memory["lifted"] > 0) & (height < _LANDED_M)
        memory["lifted"][...] = aloft & ((height > _LIFTED_M) | (memory["lifted"] > 0)) & ~dropped
        return {COST.name: challenge.cost(*self._errors(truth)), DROPS.name: dropped}

    def penalty(self, measures: Mapping[str, Array]) -> Array:
        """Return `drop_penalty` for each drop in the last step, shape (batch,)."""
        return self.drop_penalty * measures[DROPS.name]

    def succeeded(self, truth: Array) -> Array:
        """Return whether the cube is near its goal, in angle too if the goal has one."""
        to_goal, turn = self._errors(truth)
        near = length(to_goal) < SUCCESS_RADIUS_M
        return near if turn is None else near & (length(turn) < SUCCESS_ANGLE_RAD)

    @property
    def _full_pose(self) -> bool:
        return self.difficulty == challenge.FULL_POSE

    def _gaps(self, truth: Array) -> Array:
        """Return each fingertip's distance from the cube's surface, shape (batch, 3)."""
        layout = self.spec.observation
        tips = truth[:, span(layout, TIPS_FROM_CUBE)].reshape(-1, 3, 3)
        outside = np.abs(tips @ orientation(layout, truth, CUBE_AXES)) - challenge.CUBE_HALF_M
        return np.maximum(length(np.maximum(outside, 0.0)) - robot.TIP_RADIUS_M, 0.0)

    def _errors(self, truth: Array) -> tuple[Array, Array | None]:
        layout = self.spec.observation
        to_goal = truth[:, layout[DESIRED_GOAL]] - truth[:, layout[ACHIEVED_GOAL]]
        return to_goal, truth[:, layout["turn_to_goal"]] if self._full_pose else None
