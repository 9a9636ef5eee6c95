"""A task, and the small named interface through which it talks to a physics engine."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.environment import Outcome
from residual_rl.core.layout import Field
from residual_rl.core.seeds import Draws
from residual_rl.core.spec import TaskSpec
from residual_rl.robot.joint_view import Motion
from residual_rl.robot.rig import Rig


class Engine(Protocol):
    """A batch of simulations. `ids` selects some of them; other calls cover all."""

    count: int

    def motion(self, site: str) -> Motion:
        """Return a site's pose and velocity in the world, in SI units, with `count` rows."""

    def has_joint(self, joint: str) -> bool:
        """Return whether the model has a joint of this name."""

    def joint_position(self, joints: Sequence[str]) -> Array:
        """Return the joints' positions side by side, shape (count, entries), in rad or m."""

    def joint_velocity(self, joints: Sequence[str]) -> Array:
        """Return the joints' velocities side by side, shape (count, entries), in rad/s or m/s."""

    def set_joint_position(self, joints: Sequence[str], ids: Array, values: Array) -> None:
        """Set what `joint_position` gives, with a row of `values` for each of `ids`."""

    def set_joint_velocity(self, joints: Sequence[str], ids: Array, values: Array) -> None:
        """Set what `joint_velocity` gives, with a row of `values` for each of `ids`."""

    def sensors(self, names: Sequence[str], quantity: str = "") -> Array:
        """Return the readings of the sensors `NAME/QUANTITY`, or `NAME`, side by side."""

    def activations(self) -> Array:
        """Return the state of every muscle, in the model's order."""

    def geom_size(self, geom: str) -> Array:
        """Return a geom's size in each simulation, shape (count, 3), in metres."""

    def controls(self, actuators: Sequence[str]) -> Array:
        """Return what `set_controls` last set, shape (count, actuators)."""

    def set_controls(self, actuators: Sequence[str], values: Array) -> None:
        """Set these actuators' controls in every simulation, from (count, actuators) values."""

    def set_target(self, body: str, position: Array, quaternion: Array) -> None:
        """Place a kinematic body that a constraint pulls the robot towards."""


class Task:
    """Reset, apply a command, observe, score. A subclass is a frozen dataclass of its options.

    Importing and building a task needs NumPy only; `scene` imports the simulator.

    engines: the names that `scene` accepts.
    variables: what a randomization may draw for this task alone. `reset` receives the values.
    computed: observation fields that `complete` fills in, so that no sensor measures them.
    unobservable: observation fields that the actor never sees, whatever `env.hidden` says.
    unmeasured: observation fields that only a simulator knows. A robot's reading of them is zero.
    optional: action and observation fields that only some options have. A config may name them.
    rig_options: the options on which `rig` depends, so that a bundle fixes them.
    memory: name and shape of what the task remembers about each episode, such as its goal.
    """

    engines: ClassVar[tuple[str, ...]] = ("mujoco",)
    variables: ClassVar[tuple[Field, ...]] = ()
    computed: ClassVar[tuple[str, ...]] = ()
    unobservable: ClassVar[tuple[str, ...]] = ()
    unmeasured: ClassVar[tuple[str, ...]] = ()
    optional: ClassVar[tuple[str, ...]] = ()
    rig_options: ClassVar[tuple[str, ...]] = ()
    memory: ClassVar[Mapping[str, tuple[int, ...]]] = {}

    @property
    def spec(self) -> TaskSpec:
        """The names, units and limits of the observation and the action, and the task's timing."""
        raise NotImplementedError

    @property
    def imports(self) -> str:
        """The name of any code from elsewhere that this task's options would run."""
        return ""

    @property
    def success_rule(self) -> str:
        """What counts as success, in words, where settings choose among several rules."""
        return ""

    def for_scoring(self) -> "Task":
        """Return the task on which policies are judged, if that differs from training's."""
        return self

    def scene(self, engine: str) -> Any:
        """Return the description from which the named engine builds its simulations."""
        raise NotImplementedError

    def rig(self) -> Rig | None:
        """Return the joints and objects of the real set-up, if a robot can do this task."""
        return None

    def shaped_models(self) -> Sequence[tuple[Mapping[str, float], Any]]:
        """Return the MuJoCo model with the links' shapes, for a robot's collision check.

        If episodes differ in their fixed scene, there is one for each, after its `memory` values.
        """
        return [({}, self.scene("mujoco").model)]

    @property
    def has_servos(self) -> bool:
        """Whether the rig's joints move the simulation. If not, its hand is drawn by a weld."""
        return True

    @property
    def servo_lag_s(self) -> float:
        """How much further ahead than a command's delay the base's readings are best predicted."""
        return 0.0

    def shape(self, engine: Any, ids: Array, draws: Draws, variables: Mapping[str, Array]) -> None:
        """Change the model for new episodes. It is called before the state is reset."""

    def reset(
        self, engine: Engine, ids: Array, draws: Draws, variables: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Place some simulations at the start of new episodes.

        Args:
            engine: the batch of simulations.
            ids: the indices of those that start.
            draws: random numbers that follow the episodes' seeds, with a row for each of `ids`.
            variables: the randomized value of each of the task's `variables`, likewise.

        Returns:
            The value of each entry of `memory`, with a row for each of `ids`.
        """
        raise NotImplementedError

    def place(self, engine: Engine, observation: Array, memory: Mapping[str, Array]) -> None:
        """Put every simulation in the state that its observation shows.

        `check` needs this for a mirror, and `identify` to start from the middle of a recording.
        """
        raise NotImplementedError

    @property
    def can_place(self) -> bool:
        """Whether the task defines `place`."""
        return type(self).place is not Task.place

    def apply(self, engine: Engine, command: Array, memory: Mapping[str, Array]) -> None:
        """Pass the commands, (batch, action entries) in the spec's units, to the actuators."""
        raise NotImplementedError

    def as_sent(
        self, engine: Engine, command: Array, cut: Array, memory: Mapping[str, Array]
    ) -> Array:
        """Return the commands for which `apply` would have set the targets that were sent.

        Args:
            engine: as `apply` had it.
            command: what `apply` got, shape (batch, action entries).
            cut: the sent targets less those that it set, shape (batch, the rig's driven joints).
            memory: as `apply` left it.
        """
        return command

    def observe(self, engine: Engine, memory: Mapping[str, Array]) -> Array:
        """Return the true observation, (batch, entries). `computed` fields may be left at zero."""
        raise NotImplementedError

    def sense(
        self, truth: Array, ids: Array, draws: Draws, memory: Mapping[str, Array], first: bool
    ) -> Array:
        """Return what the robot's own sensors make of the truth, before any randomized error."""
        return truth

    def infer(self, reading: Array, earlier: Array | None) -> None:
        """Fill in, in place, what a robot has no sensor for and works out from other readings.

        `earlier` are the readings of the step before, or None at an episode's start.
        """

    def remember(
        self, truth: Array, reading: Array, ids: Array, memory: Mapping[str, Array], first: bool
    ) -> None:
        """Keep what `apply` or a later `observe` needs of a step, in the rows `ids` of `memory`.

        It is called once for each observation. On a robot the truth is the reading.
        """

    def complete(self, observation: Array) -> None:
        """Fill in the fields that follow from others, so that they share those fields' noise."""

    def reward_of(self, truth: Array) -> Array:
        """Return the reward, (batch,), for arriving at true observations, (batch, entries)."""
        raise NotImplementedError

    def measure(self, truth: Array, memory: Mapping[str, Array]) -> dict[str, Array]:
        """Return the last step's share of each of the spec's `measures`."""
        return {}

    def penalty(self, measures: Mapping[str, Array]) -> Array | float:
        """Return the reward that is lost for events, which no one observation shows."""
        return 0.0

    def succeeded(self, truth: Array) -> Array:
        """An episode counts as a success if this holds at its last step."""
        raise NotImplementedError

    def has_done_enough(self, truth: Array, memory: Mapping[str, Array]) -> Array | bool:
        """What a success also needs of the whole episode, such as a distance that was covered."""
        return True

    def terminated(self, truth: Array) -> Array:
        """Return whether each episode ends here for good, as after a fall, shape (batch,)."""
        return np.zeros(len(truth), dtype=bool)

    def failed_by(self, truth: Array) -> dict[str, Array]:
        """Return whether each of the spec's `causes` holds, (batch,). Any one ends the episode."""
        return {}

    def truncated(self, truth: Array) -> Array:
        """Whether an episode is cut off before its time, for no fault of the policy's."""
        return np.zeros(len(truth), dtype=bool)


def measured_fields(task: Task) -> list[str]:
    """Return the observation fields that a robot's sensors give."""
    left_out = {*task.computed, *task.unmeasured}
    return [name for name in task.spec.observation.names if name not in left_out]


def takes_targets(task: Task) -> bool:
    """Return whether the task's simulated joints have position servos, named as the joints are."""
    rig = task.rig() if task.has_servos else None
    return rig is not None and bool(rig.driven) and not any(joint.servo for joint in rig.driven)


def ends_here(task: Task, truth: Array) -> Array:
    """Return whether each episode ends for good, by the task's own rule or by a failure."""
    return np.logical_or.reduce([task.terminated(truth), *task.failed_by(truth).values()])


def judge_step(task: Task, truth: Array, memory: Mapping[str, Array]) -> Outcome:
    """Return what arriving at true observations, (batch, entries), means. It knows no clock."""
    measures = task.measure(truth, memory)
    failures = task.failed_by(truth)
    never = np.zeros(len(truth), dtype=bool)
    failed = np.logical_or.reduce([never, *failures.values()])
    return Outcome(
        reward=task.reward_of(truth) - task.penalty(measures),
        terminated=task.terminated(truth) | failed,
        truncated=task.truncated(truth),
        success=task.succeeded(truth) & task.has_done_enough(truth, memory) & ~failed,
        diverged=never,
        measures=measures,
        failures=failures,
    )
