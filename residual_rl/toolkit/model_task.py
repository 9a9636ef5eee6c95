"""The parent of a task on the user's own model."""

import functools
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import unknown_name
from residual_rl.core.layout import XYZ, Field, Layout
from residual_rl.core.rotations import matrix_from_quaternion
from residual_rl.core.seeds import Draws
from residual_rl.core.settings import within
from residual_rl.core.spec import ACHIEVED_GOAL, DESIRED_GOAL, TaskSpec
from residual_rl.core.symmetry import Mirror
from residual_rl.tasks.rig import POSE, Joint, Rig
from residual_rl.tasks.task import Engine, Task

if TYPE_CHECKING:
    from residual_rl.models.scene_building import ModelScene

_PAYLOAD_RADIUS_M = 0.03
_SIDEWAYS = ("y", "qx", "qz", "roll", "yaw")


@dataclass(frozen=True)
class ModelTask(Task):
    """A subclass defines `draw_goal`, `reward_of` and `succeeded`. docs/own-robot.md has the rest.

    model: a URDF or MJCF file, from the folder of the subclass's own file.
    mirrored_joints: those that change sign in the mirror image across y = 0, if there is one.
    """

    model: str = "model.xml"
    control: Literal["position", "torque"] = "position"
    control_period_s: float = within(1e-4, 10.0, default=0.04)
    episode_seconds: float = within(0.01, 1000.0, default=2.0)
    mirrored_joints: tuple[str, ...] | None = None

    variables = (Field("payload", (), "kg"),)
    computed = ("tip_position", "tip_jacobian", ACHIEVED_GOAL)
    optional = ("position", "torque")
    rig_options = ("model", "control")
    memory = {"goal": (3,)}  # noqa: RUF012
    _folder: ClassVar[Path] = Path()

    def __init_subclass__(cls) -> None:
        # A notebook has no file, so its models are found from the current folder.
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        cls._folder = Path(file).absolute().parent if file else Path.cwd()

    def draw_goal(self, draws: Draws) -> Array:
        """Choose the goal of each new episode.

        Args:
            draws: random numbers that follow the episodes' seeds, as in
                `draws.uniform("goal", 3, -0.1, 0.1)`.

        Returns:
            Points in the world, shape (batch, 3), in metres.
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
        return self._model_scene.kinematics(joint_positions)[0]

    @property
    def joints(self) -> tuple[Joint, ...]:
        """The model's joints, each with its `name`, `low`, `high` and `start`, in rad or m."""
        return self._model_scene.rig.joints

    @functools.cached_property
    def spec(self) -> TaskSpec:
        """The task's layouts: it observes joints, tip, objects and goal, and commands joints."""
        driven, names = self._model_scene.rig.driven, self._names
        unit = " or ".join(sorted({joint.unit for joint in self.joints}, reverse=True))
        observation = Layout(
            [
                Field("joint_position", names, unit),
                Field("joint_velocity", names, unit.replace(" or", "/s or") + "/s"),
                Field("tip_position", XYZ, "m"),
                Field("tip_jacobian", tuple(f"{name}.{axis}" for name in names for axis in XYZ)),
                *(
                    field
                    for name in self._model_scene.rig.objects
                    for field in _object_fields(name)
                ),
                Field(ACHIEVED_GOAL, XYZ, "m"),
                Field(DESIRED_GOAL, XYZ, "m"),
            ]
        )
        by_position = self.control == "position"
        low, high, rest = np.array(
            [
                (j.low, j.high, j.start) if by_position else (-j.max_torque, j.max_torque, 0)
                for j in driven
            ]
        ).T
        action = Field(self.control, tuple(j.name for j in driven), unit if by_position else "N m")
        return TaskSpec(
            observation=observation,
            action=Layout([action]),
            action_low=low,
            action_high=high,
            control_period_s=self.control_period_s,
            episode_steps=max(1, round(self.episode_seconds / self.control_period_s)),
            symmetry=self._mirrors([*observation.entries, *action.entries]),
            keys={name: observation[name] for name in observation.names},
            rest_action=rest,
            kept_on_stop=("position",) if by_position else (),
        )

    def scene(self, engine: str) -> Any:
        """Return the model as a scene to simulate and film."""
        return self._model_scene.scene

    def rig(self) -> Rig:
        """Return the model's joints and tracked objects, as a driver meets them."""
        return self._model_scene.rig

    def shape(self, engine: Any, ids: Array, draws: Draws, variables: Mapping[str, Array]) -> None:
        """Add each new episode's payload, in kilograms, at the tip."""
        if (mass := np.maximum(variables["payload"], 0.0)).any():
            body = engine.model.body("payload").id
            engine.parameter("body_mass")[ids, body] += mass[:, 0]
            engine.parameter("body_inertia")[ids, body] += 0.4 * mass * _PAYLOAD_RADIUS_M**2

    def reset(
        self, engine: Engine, ids: Array, draws: Draws, variables: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Return a `goal` for each of the new episodes `ids`, from `draw_goal`."""
        return {"goal": self.draw_goal(draws)}

    def place(self, engine: Engine, observation: Array, memory: Mapping[str, Array]) -> None:
        """Put the joints, the objects and the goal where the observations show them."""
        ids, built = np.arange(engine.count), self._model_scene
        position, velocity = (
            self.read(observation, f"joint_{n}") for n in ("position", "velocity")
        )
        if built.followers:
            moved = (position - engine.joint_position(self._names)) @ built.coupling
            moved += engine.joint_position(built.followers)
            engine.set_joint_position(built.followers, ids, moved)
            engine.set_joint_velocity(built.followers, ids, velocity @ built.coupling)
        engine.set_joint_position(self._names, ids, position)
        engine.set_joint_velocity(self._names, ids, velocity)
        for name in built.rig.objects:
            at, turn, speed, spin = (self.read(observation, f.name) for f in _object_fields(name))
            own_spin = (spin[:, None] @ matrix_from_quaternion(turn))[:, 0]
            engine.set_joint_position([name], ids, np.hstack([at, turn]))
            engine.set_joint_velocity([name], ids, np.hstack([speed, own_spin]))
        memory["goal"][...] = self.read(observation, DESIRED_GOAL)

    def apply(self, engine: Engine, command: Array, memory: Mapping[str, Array]) -> None:
        """Set the driven joints' targets, or torques, from (batch, driven joints) commands."""
        engine.set_controls(self.spec.action.fields[0].components, command)

    def observe(self, engine: Engine, memory: Mapping[str, Array]) -> Array:
        """Return the true joints, objects and goal, (batch, entries). `complete` adds the rest."""
        values = {
            field.name: value
            for name in self._model_scene.rig.objects
            for field, value in zip(_object_fields(name), engine.motion(name), strict=True)
        }
        return self.spec.observation.pack(
            engine.count,
            joint_position=engine.joint_position(self._names),
            joint_velocity=engine.joint_velocity(self._names),
            desired_goal=memory["goal"],
            **values,
        )

    def complete(self, observation: Array) -> None:
        """Fill in the tip, its Jacobian and the achieved goal from the joints, in place."""
        layout = self.spec.observation
        tip, jacobian = self._model_scene.kinematics(observation[:, layout["joint_position"]])
        observation[:, layout["tip_position"]] = tip
        observation[:, layout["tip_jacobian"]] = jacobian.reshape(-1, 3 * len(self.joints))
        observation[:, layout[ACHIEVED_GOAL]] = self.achieved(observation)

    @functools.cached_property
    def _model_scene(self) -> "ModelScene":
        from residual_rl.models.scene_building import build_scene

        return build_scene(
            self._folder / Path(self.model).expanduser(), self.control, self.control_period_s
        )

    @functools.cached_property
    def _names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self.joints)

    def _mirrors(self, entries: list[str]) -> tuple[Mirror, ...]:
        if self.mirrored_joints is None:
            return ()
        for name in set(self.mirrored_joints) - set(self._names):
            raise unknown_name("joint in env.mirrored_joints", name, self._names)
        turning = {*self.mirrored_joints, *_SIDEWAYS}
        negated = (e for e in entries if sum(part in turning for part in e.split(".")[1:]) % 2)
        return (Mirror(negate=tuple(negated)),)


def _object_fields(name: str) -> list[Field]:
    return [
        Field(f"{name}_position", XYZ, "m"),
        Field(f"{name}_orientation", POSE[3:]),
        Field(f"{name}_velocity", XYZ, "m/s"),
        Field(f"{name}_spin", ("roll", "pitch", "yaw"), "rad/s"),
    ]
