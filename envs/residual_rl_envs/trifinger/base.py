"""The scripted TriFinger controller: a state machine over Cartesian impedance control.

It uses the robot's kinematics and masses, the joint sensors and the camera, and no simulator.
"""

from enum import IntEnum
from typing import ClassVar, NamedTuple

import numpy as np

from residual_rl.core.arrays import Array, State, columns, length, limit_length
from residual_rl.core.base_policy import BasePolicy, Tunable
from residual_rl.core.rotations import matrix_from_turn
from residual_rl.core.spec import DESIRED_GOAL
from residual_rl_envs.trifinger import robot
from residual_rl_envs.trifinger.challenge import CUBE_HALF_M, CUBE_MASS_KG
from residual_rl_envs.trifinger.grasps import TOUCH_M, Grasp, choose_grasp
from residual_rl_envs.trifinger.regrasps import next_regrasp
from residual_rl_envs.trifinger.spec import CUBE_AXES, TIPS, orientation, span

_UP = np.array([0.0, 0.0, 1.0])
_CLEAR_HEIGHT_M = 2 * CUBE_HALF_M + 0.025
_LONGEST_APPROACH_S = 1.0
# Long enough for a dropped cube to land, and for the camera to show it.
_RECOVERY_S = 0.45
_LONGEST_PULL_M = 0.04
_LARGEST_TRIM_M = 0.03
_MOST_REGRASPS = 12


class Phase(IntEnum):
    """The stages of one grasp. RECOVER follows one that is lost, or given up to grasp again."""

    CHOOSE = 0
    APPROACH = 1
    GRASP = 2
    MOVE = 3
    RECOVER = 4


class Seen(NamedTuple):
    """The parts of a batch of observations that the base uses, in metres and radians."""

    angles: Array
    speeds: Array
    tips: Array
    cube: Array
    axes: Array
    goal: Array
    turn_to_goal: Array


class TriFingerBase(BasePolicy):
    """The tips are drawn by springs to a grasp on an imagined cube, which moves to the goal.

    Parameters are in newtons, metres, radians and seconds.
    """

    phases = Phase
    memory: ClassVar = {
        "phase_seconds": (),
        "points": (3, 3),
        "normals": (3, 3),
        "squeeze": (3, 3),
        "load": (3,),
        "centre": (3,),  # of the imagined cube
        "turn": (3,),  # of the imagined cube, since it was grasped
        "trim": (3,),  # what the camera says must be added to the goal
        "regrasps": (),  # so far
        "is_regrasp": (),  # whether this grasp ends on the floor
        "regrasp_turn": (3,),
    }
    tunables: ClassVar = {
        "stiffness": Tunable(67.1, 15.0, 100.0),
        "damping": Tunable(0.677, 0.0, 1.0),
        "standoff": Tunable(0.0219, 0.005, 0.03),
        "approach_tolerance": Tunable(0.0223, 0.005, 0.03),
        "grasp_seconds": Tunable(0.199, 0.04, 0.5),
        "pinch": Tunable(1.61, 0.4, 2.2),
        "thumb_share": Tunable(0.692, 0.1, 1.2),
        "setback": Tunable(0.0113, 0.0, 0.022),
        "grip_height": Tunable(-0.00929, -0.015, 0.015),
        "move_speed": Tunable(0.217, 0.05, 0.6),
        "trim_rate": Tunable(1.71, 0.0, 4.0),
        "slip_tolerance": Tunable(0.0296, 0.008, 0.04),
        "reach_weight": Tunable(84.6, 0.0, 200.0),
        "lean_weight": Tunable(2.55, 0.0, 10.0),
        "foresight": Tunable(1.62, 0.0, 3.0),
        "turn_speed": Tunable(1.61, 0.2, 3.0),
        "most_yaw": Tunable(1.36, 0.05, 2.0),
        "most_tilt": Tunable(1.4, 0.05, 2.0),
        # Half a turn means never, which is what a run stored without this parameter expects.
        "regrasp_angle": Tunable(np.pi, 0.2, np.pi),
        "regrasp_yaw": Tunable(1.0, 0.4, 1.6),
        "regrasp_lift": Tunable(0.015, 0.0, 0.04),
        "flip_lift": Tunable(0.037, 0.0, 0.05),
        "flip_turn": Tunable(1.7, 0.8, 2.2),
        "flip_speed": Tunable(2.85, 0.5, 4.0),
        "flip_thumb_share": Tunable(0.5, 0.0, 1.2),
        "flip_setback": Tunable(0.002, -0.022, 0.022),
        "flip_grip_height": Tunable(-0.009, -0.02, 0.02),
    }

    def act(self, observation: Array) -> Array:
        """Return the nine joints' commands in the task's action type, (batch, action entries)."""
        seen = self._read(observation)
        state = self.state
        self._advance(seen)
        points = state["points"]
        squeeze = state["squeeze"]
        if self._turns:
            turned = matrix_from_turn(state["turn"]).mT
            points = points @ turned
            squeeze = squeeze @ turned
        points = state["centre"][:, None] + points
        targets = self.by_phase(
            lambda: seen.tips,
            lambda: self._approach(seen, points),
            lambda: points,
            lambda: points,
            lambda: self._let_go(seen),
        )
        moving = self.during(Phase.MOVE)
        force = ((moving | self.during(Phase.GRASP)) * self.params["pinch"])[
            :, None, None
        ] * squeeze
        force[..., 2] += CUBE_MASS_KG * robot.GRAVITY * moving[:, None] * state["load"]
        return self._command(seen, limit_length(targets - seen.tips, _LONGEST_PULL_M), force)

    def restore(self, snapshot: State) -> None:
        """Go back to what `snapshot` returned. A checkpoint of version 1 knows of no regrasps."""
        super().restore(dict.fromkeys(("regrasps", "is_regrasp", "regrasp_turn"), 0.0) | snapshot)

    @property
    def _turns(self) -> bool:
        return "turn_to_goal" in self.spec.observation

    def _read(self, observation: Array) -> Seen:
        layout = self.spec.observation
        cube = observation[:, layout["cube_position"]]
        return Seen(
            angles=observation[:, layout["joint_position"]].reshape(-1, 3, 3),
            speeds=observation[:, layout["joint_velocity"]].reshape(-1, 3, 3),
            tips=observation[:, span(layout, TIPS)].reshape(-1, 3, 3),
            cube=cube,
            axes=orientation(layout, observation, CUBE_AXES),
            goal=observation[:, layout[DESIRED_GOAL]],
            turn_to_goal=observation[:, layout["turn_to_goal"]] if self._turns else 0 * cube,
        )

    def _advance(self, seen: Seen) -> None:
        """Each phase's test is made only if some entry is in that phase, which saves much time."""
        state = self.state
        before = self.phase.copy()
        seconds = state["phase_seconds"]
        present = set(before.tolist())
        seconds += self.spec.control_period_s
        for phase, following, is_over in (
            (Phase.RECOVER, Phase.CHOOSE, lambda: seconds > _RECOVERY_S),
            (Phase.MOVE, Phase.RECOVER, lambda: self._has_slipped(seen) | self._is_set_down()),
            (Phase.GRASP, Phase.MOVE, lambda: seconds > self.params["grasp_seconds"]),
            (
                Phase.APPROACH,
                Phase.GRASP,
                lambda: self._is_ready(seen) | (seconds > _LONGEST_APPROACH_S),
            ),
        ):
            if phase in present:
                self.switch(phase, following, is_over())
        if Phase.CHOOSE in present:
            self._choose(seen, before == Phase.CHOOSE)
        seconds *= self.phase == before

        waiting = self.phase[:, None] <= int(Phase.APPROACH)
        np.copyto(state["centre"][:, :2], seen.cube[:, :2], where=waiting)
        moving = self.during(Phase.MOVE)
        if moving.any():
            self._carry(seen, self.spec.control_period_s * moving)

    def _is_ready(self, seen: Seen) -> Array:
        """Whether each tip is as near to its standoff as it can get."""
        state = self.state
        params = self.params
        standoffs = state["points"] + params["standoff"][:, None, None] * state["normals"]
        reachable = robot.Fingers(robot.angles_for(state["centre"][:, None] + standoffs)).tips()
        return length(reachable - seen.tips).max(axis=1) < params["approach_tolerance"]

    def _choose(self, seen: Seen, rows: Array) -> None:
        params = {name: values[rows] for name, values in self.params.items()}
        state = self.state
        cube = seen.cube[rows]
        axes = seen.axes[rows]
        goal = seen.goal[rows]
        regrasp = next_regrasp(axes, seen.turn_to_goal[rows], params)
        needed = regrasp.needed & (state["regrasps"][rows] < _MOST_REGRASPS)
        flips = needed & regrasp.thumb_side.any(axis=1)
        for name in ("thumb_share", "setback", "grip_height"):
            params[name] = np.where(flips, params[f"flip_{name}"], params[name])
        state["is_regrasp"][rows] = needed
        state["regrasp_turn"][rows] = regrasp.turn
        state["regrasps"][rows] += needed
        needed = needed[:, None]
        turn = np.where(needed, regrasp.turn, self._within_reach(seen.turn_to_goal)[rows])
        goal = np.where(needed, CUBE_HALF_M * _UP, goal)
        grasp = choose_grasp(cube, axes, goal, turn, params, needed * regrasp.thumb_side)
        for name, value in zip(Grasp._fields, grasp, strict=True):
            self.state[name][rows] = value
        self.state["points"][rows, :, 2] += params["grip_height"][:, None]
        self.state["centre"][rows] = CUBE_HALF_M * _UP
        self.state["turn"][rows] = self.state["trim"][rows] = 0.0
        self.phase[rows] = Phase.APPROACH

    def _carry(self, seen: Seen, period: Array) -> None:
        """Move the imagined cube for `period` seconds, which is zero where it is not carried."""
        is_regrasp = self.state["is_regrasp"] > 0
        if is_regrasp.any():
            self._turn_over(period * is_regrasp)
        self._carry_to_goal(seen, period * ~is_regrasp)

    def _turn_over(self, period: Array) -> None:
        """Turn it above the middle of the arena, where the fingers reach best, and lower it."""
        state = self.state
        params = self.params
        left = state["regrasp_turn"] - state["turn"]
        flips = state["regrasp_turn"][:, 2] == 0
        speed = np.where(flips, params["flip_speed"], params["turn_speed"])
        state["turn"] += limit_length(left, period * speed)
        lift = np.where(flips, params["flip_lift"], params["regrasp_lift"])
        height = CUBE_HALF_M + lift * (length(left) > 1e-6)
        way = np.outer(height, _UP) - state["centre"]
        state["centre"] += limit_length(way, period * params["move_speed"])

    def _is_set_down(self) -> Array:
        state = self.state
        is_turned = length(state["regrasp_turn"] - state["turn"]) < 1e-6
        is_down = length(state["centre"] - CUBE_HALF_M * _UP) < 1e-6
        return (state["is_regrasp"] > 0) & is_turned & is_down

    def _carry_to_goal(self, seen: Seen, period: Array) -> None:
        """Move and turn it towards the goal, and trim that once the camera has caught up."""
        state = self.state
        params = self.params
        remaining = seen.goal + state["trim"] - state["centre"]
        state["centre"] += limit_length(remaining, period * params["move_speed"])
        error = limit_length(seen.goal - seen.cube, 0.01)
        rate = period * params["trim_rate"] * (length(remaining) < 0.005)
        state["trim"][...] = limit_length(state["trim"] + rate[:, None] * error, _LARGEST_TRIM_M)
        if self._turns:
            speed = params["turn_speed"][:, None] * limit_length(2.0 * seen.turn_to_goal, 1.0)
            turned = self._within_reach(state["turn"] + period[:, None] * speed)
            np.copyto(state["turn"], turned, where=state["is_regrasp"][:, None] == 0)

    def _within_reach(self, turn: Array) -> Array:
        tilt = self.params["most_tilt"]
        yaw = self.params["most_yaw"]
        scale = np.maximum(columns(tilt, tilt, yaw), 1e-6)
        return scale * limit_length(turn / scale, 1.0)

    def _has_slipped(self, seen: Seen) -> Array:
        """Whether the tips have closed on nothing, or have left the cube below them."""
        state = self.state
        normals = self.state["normals"]
        # The pinching fingers' normals cancel, which leaves the thumb's.
        thumb = normals.sum(axis=1, keepdims=True)
        pinching = normals - thumb * np.vecdot(normals, thumb)[..., None]
        if self._turns:
            pinching = pinching @ matrix_from_turn(state["turn"]).mT
        gap = np.vecdot(pinching, seen.tips).sum(axis=1)
        closed = 2 * TOUCH_M - gap > self.params["slip_tolerance"]
        left = seen.tips[..., 2].sum(axis=1) / 3 - seen.cube[:, 2] > CUBE_HALF_M
        return closed | (left & (state["phase_seconds"] > 1.0))

    def _approach(self, seen: Seen, points: Array) -> Array:
        """Pass over the cube, and come down only beyond the face that the tip is to touch."""
        normals = self.state["normals"]
        targets = points + self.params["standoff"][:, None, None] * normals
        beyond = np.vecdot(seen.tips - points, normals) > 0.0
        low = seen.tips[..., 2] < _CLEAR_HEIGHT_M - 0.012
        near = length((seen.tips - seen.cube[:, None])[..., :2]) < 0.08
        targets = np.where((~beyond & low & near)[..., None], seen.tips, targets)
        targets[..., 2] = np.where(beyond, targets[..., 2], _CLEAR_HEIGHT_M)
        return targets

    def _let_go(self, seen: Seen) -> Array:
        targets = seen.tips + 0.01 * self.state["normals"]
        targets[..., 2] = np.maximum(targets[..., 2], _CLEAR_HEIGHT_M)
        return targets

    def _command(self, seen: Seen, pull: Array, force: Array) -> Array:
        """With position commands, the robot's own joint loop takes the place of the springs."""
        fingers = robot.Fingers(seen.angles)
        action = self.spec.action
        jacobians = fingers.jacobians()
        if "position" not in action:
            velocity = np.vecdot(jacobians.mT, seen.speeds[:, :, None])
            stiffness, damping = (self.params[n][:, None, None] for n in ("stiffness", "damping"))
            force = force + stiffness * pull - damping * velocity
        torque = np.vecdot(jacobians, force[:, :, None]) + fingers.gravity_torques()
        groups = {"torque": torque} if "torque" in action else {}
        if "position" in action:
            sag = 0.0 if groups else torque / robot.POSITION_GAIN
            groups["position"] = robot.angles_for(seen.tips + pull) + sag
        return action.pack(self.count, **{name: v.reshape(-1, 9) for name, v in groups.items()})
