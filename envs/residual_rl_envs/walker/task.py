"""The Learning to Run task (NIPS 2017): go forward for ten seconds without a fall."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.core.layout import Field
from residual_rl.core.seeds import Draws
from residual_rl.core.settings import within
from residual_rl.core.spec import TaskSpec
from residual_rl.task.task import Engine, Task
from residual_rl_envs.walker import anatomy, spec
from residual_rl_envs.walker.anatomy import BODY_WEIGHT_N, MUSCLES
from residual_rl_envs.walker.spec import CONTACTS, JOINTS, LANDMARKS, MUSCLE_NAMES, Objective

FALLEN_BELOW_M = 0.65
MOST_OBSTACLES = 10
# Metres lost for each N m of ligament torque in one of the challenge's 10 ms steps.
LIGAMENT_PENALTY = 1e-7
_SEEN_AHEAD_M = 2.0
_STANDING_LEAN_RAD = 0.05  # the source model's, which puts the weight over the middle of the feet
_PELVIS = ("pelvis_x", "pelvis_z", "pelvis_tilt")
_MUSCLE_FORCE = np.tile([muscle.force for muscle in MUSCLES.values()], 2)
_WORKING_LENGTH = np.tile([muscle.working_length for muscle in MUSCLES.values()], 2)
_BEST_LENGTH = np.tile([anatomy.best_path_length(name) for name in MUSCLES], 2)
# The shaped reward's charges, in m/s: for a N m of ligament torque, and a squared radian of tilt.
_STRAIN_COST = 0.005
_STOOP_COST = 2.0


@dataclass(frozen=True)
class Walker(Task):
    """Rewards are in metres. `run` earns the distance less the ligament penalty. `walk` earns the
    distance at `target_speed`, less the error in speed and `effort_weight` times the effort.

    reward: `shaped` also charges for leaning on the ligaments and for stooping.
    distance_share: of the distance at `target_speed`, which a success must cover.
    centring_entry: whether to observe the pelvis's own x, from which other positions are measured.
    """

    objective: Objective = "walk"
    reward: Literal["plain", "shaped"] = "shaped"
    target_speed: float = within(0.1, 10.0, default=1.25)
    distance_share: float = within(0.0, 1.0, default=0.7)
    effort_weight: float = within(0.0, default=3.0)
    fall_penalty: float = within(0.0, default=2.0)
    obstacles: int = within(0, MOST_OBSTACLES, default=0)
    action_repeat: int = within(1, 10, default=2)
    physics_step_s: float = within(1e-4, 0.01, default=0.005)
    centring_entry: bool = False
    episode_seconds: float = within(0.01, 1000.0, default=10.0)

    variables = (Field("carried_load", (), "kg"), Field("slope", (), "rad"), Field("weak_leg"))
    computed = ("foot_load",)
    optional = ("pelvis_x",)
    memory: ClassVar[Mapping[str, tuple[int, ...]]] = {
        "slope": (),
        "last_x": (),
        "obstacles": (MOST_OBSTACLES, 3),
    }

    @property
    def spec(self) -> TaskSpec:
        """The layouts, limits and symmetry for these options."""
        return spec.walker_spec(
            self.objective, self.action_repeat, self.episode_seconds, self.centring_entry
        )

    def scene(self, engine: str) -> Any:
        """Return the skeleton, its muscles and the obstacles."""
        from residual_rl_envs.walker.model import walker_scene

        return walker_scene(self.physics_step_s, self.obstacles)

    def shape(self, engine: Any, ids: Array, draws: Draws, variables: Mapping[str, Array]) -> None:
        """Give each new episode its load, slope, weak leg and obstacles."""
        from residual_rl_envs.walker import model

        load, slope, weakness = (variables[field.name] for field in self.variables)
        model.load_and_tilt(engine, ids, np.maximum(load[:, 0], 0.0), slope[:, 0])
        injured = (draws.uniform("weak_leg") < 0.5) == [True, False]
        model.weaken(engine, ids, 1.0 - np.clip(weakness, 0.0, 1.0) * injured)
        model.place_obstacles(engine, ids, self._obstacles(draws)[:, : self.obstacles])

    def reset(
        self, engine: Engine, ids: Array, draws: Draws, variables: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Stand still over flat feet, with one or the other a few centimetres ahead."""
        side, amount = draws.uniform("stance", 2).T
        hip = np.where(side < 0.5, 1.0, -1.0) * (0.01 + 0.02 * amount)
        lean = _STANDING_LEAN_RAD + variables["slope"][:, 0]
        angles = np.outer(hip, [1, 0, -1, -1, 0, 1]) + np.outer(lean, [0, 0, 1, 0, 0, 1])
        engine.set_joint_position(JOINTS, ids, angles)
        pelvis = np.column_stack([anatomy.standing_height(lean), -lean])
        engine.set_joint_position(_PELVIS[1:], ids, pelvis)
        return {
            "slope": variables["slope"][:, 0],
            "last_x": np.zeros(len(ids)),
            "obstacles": self._obstacles(draws),
        }

    def apply(self, engine: Engine, command: Array, memory: Mapping[str, Array]) -> None:
        """Excite the muscles by the commands, shape (batch, muscles)."""
        memory["last_x"][...] = engine.joint_position(["pelvis_x"])[:, 0]
        engine.set_controls(MUSCLE_NAMES, command)

    def observe(self, engine: Engine, memory: Mapping[str, Array]) -> Array:
        """Return the true skeleton, muscles, feet and next obstacle, (batch, entries)."""
        pelvis = engine.joint_position(_PELVIS)
        motion = engine.joint_velocity(_PELVIS)
        places, speeds = (
            engine.sensors(LANDMARKS, quantity).reshape(engine.count, -1, 3)[..., ::2]
            for quantity in ("position", "velocity")
        )
        stretch = (engine.sensors(MUSCLE_NAMES, "length") - _BEST_LENGTH) / _WORKING_LENGTH
        return self.spec.observation.pack(
            engine.count,
            **({"pelvis_x": pelvis[:, 0]} if self.centring_entry else {}),
            pelvis_height=pelvis[:, 1],
            pelvis_tilt=pelvis[:, 2] + memory["slope"],
            pelvis_velocity=motion[:, :2],
            pelvis_spin=motion[:, 2],
            pelvis_advance=pelvis[:, 0] - memory["last_x"],
            joint_position=engine.joint_position(JOINTS),
            joint_velocity=engine.joint_velocity(JOINTS),
            body_position=(places - pelvis[:, None, :2]).reshape(engine.count, -1),
            body_velocity=speeds.reshape(engine.count, -1),
            muscle_activation=engine.activations(),
            muscle_length=1.0 + stretch,
            muscle_force=-engine.sensors(MUSCLE_NAMES, "force") / _MUSCLE_FORCE,
            ligament_torque=length(engine.sensors(JOINTS, "limit")),
            foot_contact=engine.sensors(CONTACTS, "touch") / BODY_WEIGHT_N,
            obstacle=_next_obstacle(memory["obstacles"], pelvis[:, 0]),
        )

    def complete(self, observation: Array) -> None:
        """Fill in `foot_load`, the sum of each foot's contacts in body weights, in place."""
        layout = self.spec.observation
        contacts = observation[:, layout["foot_contact"]].reshape(-1, 2, 2)
        observation[:, layout["foot_load"]] = contacts.sum(axis=2)

    def reward_of(self, truth: Array) -> Array:
        """Return the step's distance, or its nearness to the target speed, less its costs."""
        period_s = self.spec.control_period_s
        earned = self.measure(truth, {})
        reward = earned[spec.DISTANCE.name]
        if self.objective == "walk":
            costs = earned[spec.SPEED_ERROR.name] + self.effort_weight * earned[spec.EFFORT.name]
            reward = period_s * (self.target_speed - costs)
        if self.reward == "shaped":
            strain, tilt = (self._read(truth, n) for n in ("ligament_torque", "pelvis_tilt"))
            reward = reward - period_s * (_STRAIN_COST * strain + _STOOP_COST * tilt**2)
        return reward - self.fall_penalty * self.terminated(truth)

    def measure(self, truth: Array, memory: Mapping[str, Array]) -> dict[str, Array]:
        """Effort is the mean square of the activations. Speed is that of the centre of mass."""
        penalty = LIGAMENT_PENALTY * self.action_repeat * self._read(truth, "ligament_torque")
        activations = truth[:, self.spec.observation["muscle_activation"]]
        speed = self._read(truth, "body_velocity.mass_centre_x")
        return {
            spec.DISTANCE.name: self._read(truth, "pelvis_advance") - penalty,
            spec.EFFORT.name: np.mean(np.square(activations), axis=1),
            spec.SPEED_ERROR.name: np.abs(speed - self.target_speed),
        }

    def succeeded(self, truth: Array) -> Array:
        """Return whether each walker is still up, shape (batch,)."""
        return ~self.terminated(truth)

    def has_done_enough(self, truth: Array, memory: Mapping[str, Array]) -> Array:
        """Return whether each has gone far enough, since standing still is no walk."""
        travelled = memory["last_x"] + self._read(truth, "pelvis_advance")
        return travelled >= self.distance_share * self.target_speed * self.episode_seconds

    def terminated(self, truth: Array) -> Array:
        """Return whether each pelvis has sunk below `FALLEN_BELOW_M`, shape (batch,)."""
        return self._read(truth, "pelvis_height") < FALLEN_BELOW_M

    def _read(self, truth: Array, entry: str) -> Array:
        return truth[:, self.spec.observation.entries.index(entry)]

    def _obstacles(self, draws: Draws) -> Array:
        """The challenge's: three within 1 to 5 m, then one every 2 to 4 m. Unused ones are zero."""
        place, height, size = np.split(draws.uniform("obstacles", 3 * MOST_OBSTACLES), 3, axis=1)
        near = np.arange(MOST_OBSTACLES) < 3
        radius = 0.05 - 0.05 * np.log(size)
        x = np.where(near, 1 + 4 * place, 5 + np.cumsum(~near * (2 + 2 * place), axis=1))
        lowest = np.where(near, -0.25, -0.05)
        obstacles = np.stack([x, radius * (lowest + (0.25 - lowest) * height), radius], axis=2)
        obstacles[:, self.obstacles :] = 0.0
        return obstacles


def _next_obstacle(obstacles: Array, pelvis_x: Array) -> Array:
    """Return the nearest that the pelvis has not passed. One of radius zero stands for none."""
    ahead = obstacles[..., 0] - pelvis_x[:, None]
    radius = obstacles[..., 2]
    ahead = np.where((radius > 0) & (ahead + radius > 0), ahead, np.inf)
    rows = np.arange(len(ahead))
    nearest = ahead.argmin(axis=1)
    seen = np.column_stack([ahead[rows, nearest], obstacles[rows, nearest, 1:]])
    return np.where(seen[:, :1] < _SEEN_AHEAD_M, seen, [_SEEN_AHEAD_M, 0.0, 0.0])
