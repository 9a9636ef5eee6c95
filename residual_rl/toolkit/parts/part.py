"""What every part of a task can add to it. A part of your own derives from one of these."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import mujoco

from residual_rl.core.arrays import Array
from residual_rl.core.layout import Field, Layout
from residual_rl.core.seeds import Draws
from residual_rl.models.scene_building import ModelScene
from residual_rl.robot.rig import Sensor
from residual_rl.sim.scene import Camera
from residual_rl.task.task import Engine

Values = Mapping[str, Array]


class Fields:
    """A batch of observations by field name. What it gives are views, and can be assigned to."""

    def __init__(self, layout: Layout, vectors: Array) -> None:
        self._layout = layout
        self._vectors = vectors

    def __contains__(self, name: str) -> bool:
        return name in self._layout

    def __getitem__(self, name: str) -> Array:
        return self._vectors[:, self._layout[name]]

    def __setitem__(self, name: str, values: Array | float) -> None:
        self._vectors[:, self._layout[name]] = values


class Part:
    """One concern of a task. Every array has a row for each simulation, in SI units.

    `build` may be skipped when an equal part has built the model already, so it must keep nothing.
    `attach` sets the attributes below, and whatever else the part needs of the compiled model.

    Attributes:
        fields: what it adds to the observation.
        computed: those of them that `complete` works out from the others.
        simulator_only: those that no robot can measure.
        sensors: the inputs that it needs of a driver, besides the joints.
        variables: what a randomization may draw for it. Each is zero unless drawn.
        memory: name and shape of what it remembers of an episode.
        cameras: views for the video.
    """

    needs_tip_orientation: ClassVar[bool] = False

    fields: Sequence[Field] = ()
    computed: Sequence[str] = ()
    simulator_only: Sequence[str] = ()
    sensors: Sequence[Sensor] = ()
    variables: Sequence[Field] = ()
    memory: Mapping[str, tuple[int, ...]] = {}
    cameras: Mapping[str, Camera] = {}

    def build(self, spec: mujoco.MjSpec) -> None:
        """Change the model before it is compiled."""

    def attach(self, robot: ModelScene, period_s: float) -> None:
        """Learn the compiled model, and the time between two commands."""

    def shape(self, engine: Any, ids: Array, draws: Draws, variables: Values) -> None:
        """Change the model of the simulations `ids`, for their new episodes."""

    def reset(self, engine: Engine, ids: Array, draws: Draws, variables: Values) -> Values:
        """Set the state of new episodes, and return their `memory`."""
        return {}

    def place(self, engine: Engine, seen: Fields, memory: Values) -> None:
        """Put every simulation in the state that its observation shows."""

    def observe(self, engine: Engine, memory: Values) -> Values:
        """Return the true value of each field that is not computed."""
        return {sensor.field: sensor.read(engine) for sensor in self.sensors}

    def sense(self, reading: Fields, ids: Array, memory: Values) -> None:
        """Replace true values with what the controller believes, before any randomized error."""

    def complete(self, seen: Fields) -> None:
        """Fill in the computed fields."""

    def remember(
        self, truth: Fields, reading: Fields, ids: Array, memory: Values, first: bool
    ) -> None:
        """Update the rows `ids` of `memory`, once for each observation."""

    def mirror(self) -> tuple[list[str], list[tuple[str, str]]] | None:
        """Return the joints that change sign across y = 0 and those that swap, if it knows them."""
        return None


class Command(NamedTuple):
    """A group of action entries: its lowest and highest values, and those that keep still."""

    field: Field
    low: Array | float
    high: Array | float
    rest: Array | float


class Action(Part):
    """A part that takes commands.

    Attributes:
        commands: what it adds to the action.
        joints: the joints that it drives.
        is_direct: whether its commands are the joints' own, and need no reading to convert.
        holds: whether its last command keeps the robot still, and so stays in force at a stop.
    """

    is_direct: ClassVar[bool] = False
    holds: ClassVar[bool] = True

    commands: Sequence[Command] = ()
    joints: Sequence[str] = ()

    def drive(self, command: Fields, reading: Fields, memory: Values) -> Array:
        """Return a target for each of `joints`. This is the same code on a robot.

        Args:
            command: the whole action.
            reading: the last observation, with its noise and delay.
            memory: the task's, which it may change.
        """
        raise NotImplementedError

    def as_sent(self, command: Fields, cut: Array, reading: Fields) -> None:
        """Change `command` into the one whose targets differ by `cut`, (batch, `joints`).

        The limits made that difference. The actor's history and the log get the result.
        """
