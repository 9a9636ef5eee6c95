"""The parent of a task on the user's own model."""

import dataclasses
import functools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import unknown_name
from residual_rl.core.layout import Field
from residual_rl.core.measures import SUCCESS
from residual_rl.core.seeds import Draws
from residual_rl.core.settings import within
from residual_rl.core.spec import ACHIEVED_GOAL, TaskSpec
from residual_rl.robot.furniture import Furniture
from residual_rl.robot.rig import TARGETS, Handle, Joint, Rig
from residual_rl.task.task import Engine, Task
from residual_rl.toolkit.assembly import Assembly
from residual_rl.toolkit.attributes import (
    OF_AN_ARM,
    READING,
    WithParts,
    all_computed,
    all_memory,
    all_variables,
    with_simulator_only,
)
from residual_rl.toolkit.declarations import declared
from residual_rl.toolkit.parts.part import Fields, Part

_PAYLOAD_RADIUS_M = 0.03


@dataclass(frozen=True)
class ModelTask(Task):
    """A subclass defines `reward_of`, `succeeded`, and `draw_goal` or `parts` or both.

    docs/own-robot.md and docs/parts.md have the rest.

    model: a URDF or MJCF file, from the folder of the subclass's own file.
    control: what the joints' commands are, if `parts` lists no action.
    mirrored_joints: those that change sign in the mirror image across y = 0, if there is one.
    model_sensors: those of the model's own that become fields, or "all".
    simulator_only: fields that only the reward and the critic get. The controller reads zero.
        Of a passive joint that is named here, it reads the start.
    physics_step_s: the longest step of the simulation; by default the model's.

    A subclass with measures may add the field `objective`, to name the one that judges policies.
    """

    model: str = "model.xml"
    control: Literal["position", "velocity", "torque"] = "position"
    control_period_s: float = within(1e-4, 10.0, default=0.04)
    episode_seconds: float = within(0.01, 1000.0, default=2.0)
    mirrored_joints: tuple[str, ...] | None = None
    model_sensors: tuple[str, ...] = field(default=(), kw_only=True)
    simulator_only: tuple[str, ...] = field(default=(), kw_only=True)
    physics_step_s: float | None = within(1e-5, 0.1, default=None, kw_only=True)

    variables = WithParts((Field("payload", (), "kg"),), all_variables)
    computed = WithParts(OF_AN_ARM, all_computed)
    memory = WithParts({"goal": (3,)}, all_memory)
    unobservable = WithParts((), with_simulator_only)
    unmeasured = WithParts((), with_simulator_only)
    optional = ("position", "velocity", "torque")
    rig_options: ClassVar[tuple[str, ...]] = ("model", "control", "model_sensors", "simulator_only")
    _folder: ClassVar[Path] = Path()

    def __init_subclass__(cls) -> None:
        # A notebook has no file, so its models are found from the current folder.
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        cls._folder = Path(file).absolute().parent if file else Path.cwd()
        for name, inherited in vars(ModelTask).items():
            if isinstance(inherited, WithParts) and isinstance(vars(cls).get(name), tuple | dict):
                setattr(cls, name, WithParts(vars(cls)[name], inherited.extend))

    @property
    def model_path(self) -> Path:
        """The file that `model` names."""
        return self._folder / Path(self.model).expanduser()

    def parts(self) -> Sequence[Part]:
        """Return new parts from `residual_rl.toolkit.parts`: sensors, actions, bodies and goals."""
        return ()

    def draw_goal(self, draws: Draws) -> Array:
        """Choose the goal of each new episode.

        Args:
            draws: random numbers that follow the episodes' seeds, as in
                `draws.uniform("goal", 3, -0.1, 0.1)`.

        Returns:
            Points in the world, shape (batch, 3), in metres, or what the task's goal part takes.
        """
        raise NotImplementedError("a ModelTask must define draw_goal")

    def achieved(self, observation: Array) -> Array:
        """Return the point that should come to the goal, shape (batch, 3): by default the tip."""
        return self.read(observation, "tip_position")

    def read(self, observation: Array, field: str) -> Array:
        """Return one field of a batch of observations.

        Args:
            observation: shape (batch, entries).
            field: its name, such as "joint_position" or "desired_goal".

        Returns:
            Shape (batch, the field's entries), in the field's SI unit.
        """
        return observation[:, self.spec.observation.indices([field], "observation field")]

    def tip_at(self, joint_positions: Array) -> Array:
        """Return the tip's position, (batch, 3) in metres, for joint positions, (batch, joints)."""
        return self._assembly.robot.kinematics(joint_positions)[0]

    @property
    def joints(self) -> tuple[Joint, ...]:
        """The model's joints, each with its `name`, `low`, `high` and `start`, in rad or m."""
        return self._assembly.robot.rig.joints

    @functools.cached_property
    def spec(self) -> TaskSpec:
        """The task's layouts, limits, measures and causes of failure, from its parts."""
        built = self._assembly
        measures, causes = declared(type(self))
        objectives = {"success": SUCCESS, **{one.name: one for one in measures}}
        objective = getattr(self, "objective", "success") if measures else "success"
        if objective not in objectives:
            raise unknown_name("env.objective", objective, objectives)
        return TaskSpec(
            observation=built.observation,
            action=built.action,
            action_low=built.command_ends("low"),
            action_high=built.command_ends("high"),
            control_period_s=self.control_period_s,
            episode_steps=max(1, round(self.episode_seconds / self.control_period_s)),
            symmetry=built.mirrors(self.mirrored_joints),
            keys={name: built.observation[name] for name in built.observation.names},
            measures=measures,
            causes=causes,
            objective=objectives[objective],
            rest_action=built.command_ends("rest"),
            kept_on_stop=tuple(c.field.name for a in built.actions if a.holds for c in a.commands),
        )

    def scene(self, engine: str) -> Any:
        """Return the model as a scene to simulate and film."""
        scene = self._assembly.robot.scene
        views = {name: view for part in self._assembly.parts for name, view in part.cameras.items()}
        return dataclasses.replace(scene, cameras={**views, **scene.cameras})

    def rig(self) -> Rig:
        """Return the model's joints, sensors and tracked objects, as a driver meets them."""
        built = self._assembly
        sensors = (sensor for part in built.parts for sensor in part.sensors)
        return dataclasses.replace(
            built.robot.rig,
            sensors=tuple(s for s in sensors if s.field not in built.simulator_only),
            converts=self._converts,
            unread=built.unread,
            handles=built.handles,
        )

    def shape(self, engine: Any, ids: Array, draws: Draws, variables: Mapping[str, Array]) -> None:
        """Add each new episode's payload, in kilograms, at the tip, and let the parts vary too."""
        mass = np.maximum(variables["payload"], 0.0)
        if mass.any():
            body = self._assembly.robot.payload
            engine.parameter("body_mass")[ids, body] += mass[:, 0]
            engine.parameter("body_inertia")[ids, body] += 0.4 * mass * _PAYLOAD_RADIUS_M**2
        for part in self._assembly.parts:
            part.shape(engine, ids, draws, variables)

    def reset(
        self, engine: Engine, ids: Array, draws: Draws, variables: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Return the memory of the new episodes `ids`, with a goal from `draw_goal`."""
        built = self._assembly
        memory = dict[str, Array]()
        for part in built.parts:
            memory |= part.reset(engine, ids, draws, variables)
        if built.goal is not None:
            memory |= built.goal.drawn(np.atleast_2d(self.draw_goal(draws)))
        if self._converts:
            memory[TARGETS] = np.tile(built.robot.kinematics.start, (len(ids), 1))
        return memory

    def place(self, engine: Engine, observation: Array, memory: Mapping[str, Array]) -> None:
        """Put the joints, the objects and the goal where the observations show them."""
        seen = self._fields(observation)
        for part in self._assembly.parts:
            part.place(engine, seen, memory)
        if self._converts:
            memory[TARGETS][...] = seen["joint_position"]

    def apply(self, engine: Engine, command: Array, memory: Mapping[str, Array]) -> None:
        """Set the driven joints' targets, or torques, from (batch, action entries) commands."""
        built = self._assembly
        commands = Fields(built.action, command)
        reading = self._fields(memory.get(READING, command))
        for action in built.actions:
            targets = action.drive(commands, reading, memory)
            engine.set_controls(action.joints, targets)
            if self._converts:
                memory[TARGETS][:, built.robot.places(action.joints)] = targets

    def as_sent(
        self, engine: Engine, command: Array, cut: Array, memory: Mapping[str, Array]
    ) -> Array:
        """Return the commands as each action part says that the limits left them."""
        built = self._assembly
        driven = [joint.name for joint in built.robot.rig.driven]
        sent = command.copy()
        for action in built.actions:
            own = [driven.index(name) for name in action.joints if name in driven]
            action.as_sent(Fields(built.action, sent), cut[:, own], self._fields(memory[READING]))
        return sent

    def observe(self, engine: Engine, memory: Mapping[str, Array]) -> Array:
        """Return the true observation, (batch, entries). `complete` adds the computed fields."""
        values: dict[str, Array] = {}
        for part in self._assembly.parts:
            values |= part.observe(engine, memory)
        return self.spec.observation.pack(engine.count, **values)

    def sense(
        self, truth: Array, ids: Array, draws: Draws, memory: Mapping[str, Array], first: bool
    ) -> Array:
        """Return what the controller believes, with zero for all that only a simulator knows."""
        reading = self._fields(readings := truth.copy())
        for part in self._assembly.parts:
            part.sense(reading, ids, memory)
        for name in self._assembly.simulator_only:
            reading[name] = 0.0
        return readings

    def infer(self, reading: Array, earlier: Array | None) -> None:
        """Put what the tracked handles show in place of the joints that have no encoder."""
        if not self._assembly.unread:
            return
        seen = self._fields(reading)
        places = self._furniture.places

        def pose_of(handle: Handle) -> Array:
            return np.hstack([seen[f"{handle.body}_position"], seen[f"{handle.body}_orientation"]])

        positions = self._furniture.positions(pose_of, len(reading))
        before = positions if earlier is None else self.read(earlier, "joint_position")[:, places]
        seen["joint_position"][:, places] = positions
        seen["joint_velocity"][:, places] = (positions - before) / self.control_period_s
        if ACHIEVED_GOAL in seen:
            seen[ACHIEVED_GOAL] = self.achieved(reading)

    def complete(self, observation: Array) -> None:
        """Fill in the fields that follow from others, such as the tip's position, in place."""
        seen = self._fields(observation)
        for part in self._assembly.parts:
            part.complete(seen)
        if ACHIEVED_GOAL in seen:
            seen[ACHIEVED_GOAL] = self.achieved(observation)

    def remember(
        self, truth: Array, reading: Array, ids: Array, memory: Mapping[str, Array], first: bool
    ) -> None:
        """Keep the reading from which the next command is converted, and what the parts keep."""
        if self._converts:
            memory[READING][ids] = reading
        for part in self._assembly.parts:
            part.remember(self._fields(truth), self._fields(reading), ids, memory, first)

    def measure(self, truth: Array, memory: Mapping[str, Array]) -> dict[str, Array]:
        """Return this step's value of each method that is marked with `measure`."""
        return {one.name: 1.0 * getattr(self, one.name)(truth) for one in self.spec.measures}

    def failed_by(self, truth: Array) -> dict[str, Array]:
        """Return the answer of each method that is marked with `failure`."""
        return {name: getattr(self, name)(truth) for name in self.spec.causes}

    def _fields(self, observation: Array) -> Fields:
        return Fields(self.spec.observation, observation)

    @functools.cached_property
    def _furniture(self) -> Furniture:
        return Furniture(self.rig())

    @functools.cached_property
    def _converts(self) -> bool:
        return not all(action.is_direct for action in self._assembly.actions)

    @functools.cached_property
    def _assembly(self) -> Assembly:
        draws_goal = type(self).draw_goal is not ModelTask.draw_goal
        return Assembly(self, self.parts(), self.model_path, draws_goal)
