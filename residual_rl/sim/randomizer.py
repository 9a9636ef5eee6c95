"""Draws each episode's parameters and applies them to model, commands and sensors."""

import math
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.layout import XYZ, Field, Layout
from residual_rl.core.seeds import Draws
from residual_rl.robot.rig import Joint
from residual_rl.sim.backends import mujoco_parameters
from residual_rl.sim.servos import Servos
from residual_rl.sim.top_speeds import TopSpeeds
from residual_rl.task.randomization import (
    DELAYS_IN_STEPS,
    FACTORS,
    MAX_DELAY_STEPS,
    OF_EACH_DRIVE,
    OF_THE_DRIVES,
    OF_THE_FINGERS,
    SENSOR_PARAMETERS,
    SERVO_PARAMETERS,
    SHARES,
    Randomization,
    Term,
)
from residual_rl.task.task import Task, measured_fields, takes_targets

PUSHES_PER_SECOND = 1.0
_MOST_PHYSICS_STEPS = 100

UNITS = {
    "friction": "",
    "mass": "x",
    "center_of_mass": "m",
    "size": "x",
    "gain": "x",
    "damping": "x",
    "stiffness": "x",
    "joint_friction": "x",
    "joint_inertia": "x",
    "control_period": "x",
    "action_delay": "steps",
    "target_delay": "steps",
    "target_ramp": "",
    "servo_stiffness": "x",
    "servo_lag": "x",
    "joint_stiffness": "x",
    "joint_lag": "x",
    "lag_ratio": "x",
    "servo_speed": "x",
    "gripper_speed": "x",
    "gripper_force": "x",
    "contact_softness": "x",
    "physics_steps": "x",
    "sensor_dropout": "",
    "sensor_delay": "steps",
    "sensor_noise": "",
    "sensor_bias": "",
    "push": "N",
    "attribute": "x",
    "gravity_compensation": "",
    **SERVO_PARAMETERS,
}
_UNTARGETED = (
    *("action_delay", "target_delay", "control_period", "contact_softness", "physics_steps"),
    *OF_THE_DRIVES,
    *OF_THE_FINGERS,
)
_TOP_SPEEDS = ("servo_speed", "gripper_speed")
_SIGNED = ("center_of_mass", "sensor_bias", "servo_offset", "servo_correction")
_POSITIVE = (*FACTORS, "servo_gain", "speed_limit", "torque_limit")


class Randomizer:
    """Holds the drawn `values` of a batch of episodes, named by `layout`."""

    def __init__(self, terms: Randomization, task: Task, engine: Any) -> None:
        self._terms = terms
        self._task = task
        self._spec = spec = task.spec
        self._engine = engine
        self._setters: dict[str, mujoco_parameters.Setter] = {}
        self._targets: dict[str, Array] = {}
        self._servos: Servos | None = None
        self._top_speeds: dict[str, TopSpeeds] = {}
        fields = []
        for name, term in terms.items():
            term.check(f"randomization.{name}")
            try:
                fields.append(self._prepare(name, term))
            except UserError as error:
                raise UserError(f"randomization.{name}: {error}") from None
        self.layout = Layout(fields)
        # A servo's terms set its values, so they come before the terms that scale those.
        self._order = sorted(fields, key=lambda f: terms[f.name].parameter not in SERVO_PARAMETERS)
        self.values = np.zeros((engine.count, self.layout.size))
        self._commands = self._queue("action_delay", spec.action.size)
        self._truths = self._queue("sensor_delay", spec.observation.size)
        self._readings = np.zeros((engine.count, spec.observation.size))  # the last that came
        self.delays_targets = bool(self._drawn("target_delay") or self._top_speeds)
        self._late_targets = [
            self._queue("target_delay", *live.shape[1:])
            for live in (engine.targets() if self.delays_targets else [])
        ]
        self._everyone = np.arange(engine.count)

    def draw(self, ids: Array, draws: Draws, given: Array | None) -> dict[str, Array]:
        """Draw new episodes and change their models. Return the task's own variables."""
        variables = {f.name: np.zeros((len(ids), len(f.entries))) for f in self._task.variables}
        if self._servos is not None:
            self._servos.restart(ids)
        for field in self._order:
            name = field.name
            term = self._terms[field.name]
            values = term.draw(draws, f"randomization/{name}", len(field.entries))
            if given is not None:
                chosen = given[:, self.layout[name]]
                values = np.where(np.isnan(chosen), values, chosen)
            self.values[ids, self.layout[name]] = values
            if name in self._setters:
                self._setters[name](ids, values)
            elif term.parameter in variables:
                variables[term.parameter] += values
        self._commands[ids] = self._spec.idle_action
        return variables

    def delay(self, command: Array) -> Array:
        """Queue a command, and return the one that reaches the robot now."""
        return self._through(self._commands, command, "action_delay")

    def hold_targets(self, mask: Array) -> None:
        """Keep the engine's present targets in force until later ones arrive."""
        for queue, live in zip(self._late_targets, self._engine.targets(), strict=True):
            queue[mask] = live[mask, None]
        for speeds in self._top_speeds.values():
            speeds.hold(mask)

    def delay_targets(self) -> None:
        """Queue the targets that a command has just set, and put earlier ones in their place."""
        for queue, live in zip(self._late_targets, self._engine.targets(), strict=True):
            live[...] = self._through(queue, live, "target_delay")
        for parameter, speeds in self._top_speeds.items():
            speeds.slow(np.prod([shares for _, shares in self._drawn(parameter)], axis=0))

    def _through(self, queue: Array, newest: Array, parameter: str) -> Array:
        queue[:, 1:] = queue[:, :-1]
        queue[:, 0] = newest
        steps = sum((values[:, 0] for _, values in self._drawn(parameter)), np.zeros(len(newest)))
        whole = steps.astype(np.intp)
        arrived = queue[self._everyone, whole]
        late = steps - whole
        if late.any():
            # It comes part of the way through the step, so the step gets the mean of the two.
            earlier = queue[self._everyone, np.ceil(steps).astype(np.intp)]
            arrived += (late * (earlier - arrived).T).T
        return arrived

    @property
    def ramped(self) -> Array:
        """How far each simulation's targets are ramped, from 0 to 1, shape (batch,)."""
        ramps = [values[:, 0] for _, values in self._drawn("target_ramp")]
        return np.max([np.zeros(self._engine.count), *ramps], axis=0)

    @property
    def is_prompt(self) -> Array:
        """Whether each simulation converts a command in the step that gives it, (batch,)."""
        delays = (values[:, 0] for _, values in self._drawn("action_delay"))
        return sum(delays, np.zeros(self._engine.count)) == 0

    def push(self, seeds: Array, steps: Array) -> None:
        """Shove bodies at random moments: horizontally, any way round, for one control step."""
        pushes = self._drawn("push")
        if not pushes:
            return
        draws = Draws(seeds, steps)
        forces = self._engine.external_forces()
        forces[...] = 0.0
        for name, newtons in pushes:
            moment, turn = draws.uniform(f"push/{name}", 2).T
            now = moment < PUSHES_PER_SECOND * self._spec.control_period_s
            heading = np.stack([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)], axis=1)
            forces[:, self._targets[name], :2] += (newtons * now[:, None] * heading)[:, None]

    def noise(self, ids: Array, draws: Draws) -> Array:
        """Return this step's sensor noise for the simulations `ids`, (len(ids), entries)."""
        noise = np.zeros((len(ids), self._spec.observation.size))
        for name, std in self._drawn("sensor_noise"):
            entries = self._targets[name]
            noise[:, entries] += std[ids] * draws.normal(f"noise/{name}", len(entries))
        return noise

    def sense(self, ids: Array, truth: Array, noise: Array, draws: Draws, first: bool) -> Array:
        """Return the readings of the simulations `ids`: late, biased, noisy, or the last again."""
        if first:
            self._truths[ids] = truth[:, None]
        else:
            rows = slice(None) if len(ids) == len(self._truths) else ids  # a slice copies less
            self._truths[rows, 1:] = self._truths[rows, :-1]
            self._truths[rows, 0] = truth
        observation = truth.copy()
        delays = self._drawn("sensor_delay")
        if delays:
            _, depth, size = self._truths.shape
            places = ids[:, None] * depth * size + np.arange(size)
            for name, steps in delays:
                places[:, self._targets[name]] += size * steps[ids].astype(np.intp)
            observation = self._truths.take(places)
        for name, bias in self._drawn("sensor_bias"):
            observation[:, self._targets[name]] += bias[ids]
        observation += noise
        dropouts = self._drawn("sensor_dropout")
        for name, chance in [] if first else dropouts:
            dropped = np.flatnonzero(draws.uniform(f"dropout/{name}") < chance[ids])[:, None]
            entries = self._targets[name]
            observation[dropped, entries] = self._readings[ids[dropped], entries]
        if dropouts:
            self._readings[ids] = observation
        self._task.complete(observation)
        return observation

    def state(self) -> State:
        """Return the drawn values and the queues of the delays. They are not copies."""
        late = {f"targets{number}": queue for number, queue in enumerate(self._late_targets)}
        late |= {parameter: speeds.last for parameter, speeds in self._top_speeds.items()}
        if self._drawn("sensor_dropout"):
            late["readings"] = self._readings
        if self._drawn("physics_steps"):
            late["divisions"] = self._engine.divisions
        if self._servos is not None:
            late |= {f"servos_{name}": value for name, value in self._servos.state().items()}
        return {"values": self.values, "commands": self._commands, "truths": self._truths, **late}

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        for name, value in self.state().items():
            value[...] = state[name]

    def _drawn(self, parameter: str) -> list[tuple[str, Array]]:
        return [
            (name, self.values[:, self.layout[name]])
            for name, term in self._terms.items()
            if term.parameter == parameter
        ]

    def _queue(self, parameter: str, *shape: int) -> Array:
        longest = sum(t.support[1] for t in self._terms.values() if t.parameter == parameter)
        return np.zeros((self._engine.count, math.ceil(longest) + 1, *shape))

    def _prepare(self, name: str, term: Term) -> Field:
        """Check a term against this task and model, and return the layout of its values."""
        variables = {field.name: field for field in self._task.variables}
        parameter = term.parameter
        if parameter not in UNITS and parameter not in variables:
            raise unknown_name("parameter", parameter, [*UNITS, *variables])
        if parameter in self._engine.lacks:
            mujoco_has_it = "mujoco" in self._task.engines and parameter != "attribute"
            other = ", or use engine=mujoco" if mujoco_has_it else ""
            raise UserError(
                f"this engine has no parameter '{parameter}'. Remove the term with "
                f"randomization.{name}=null{other}"
            )
        takes_target = parameter in UNITS and parameter not in _UNTARGETED
        if takes_target != bool(term.target):
            raise UserError(f"{parameter} {'needs a' if takes_target else 'takes no'} target")
        if parameter in variables:
            return Field(name, variables[parameter].components, variables[parameter].unit)
        _check_values(term)
        components: tuple[str, ...] = XYZ if parameter == "center_of_mass" else ()
        unit = UNITS[parameter]
        if parameter in mujoco_parameters.SETTERS:
            self._setters[name] = mujoco_parameters.SETTERS[parameter](self._engine, term.target)
        elif parameter in (*OF_THE_DRIVES, *OF_THE_FINGERS):
            joints = self._prepare_for_servos(name, parameter)
            components = joints if parameter in OF_EACH_DRIVE else ()
        elif parameter in SERVO_PARAMETERS:
            self._servos = self._engine.servos = self._servos or Servos(self._engine)
            self._setters[name] = self._servos.setter(parameter, term.target, term.weights)
        elif parameter == "attribute":
            self._setters[name] = self._engine.attribute_setter(term.target)
        elif parameter == "push":
            self._targets[name] = mujoco_parameters.moving_bodies(self._engine.model, term.target)
        elif parameter in SENSOR_PARAMETERS:
            layout = self._spec.observation
            self._targets[name] = self._measured_entries(term)
            entries = [layout.entries[index] for index in self._targets[name]]
            components = tuple(entries) if parameter == "sensor_bias" else ()
            if parameter in ("sensor_noise", "sensor_bias"):
                unit = layout.units[entries[0]]
        return Field(name, components, unit)

    def _prepare_for_servos(self, name: str, parameter: str) -> tuple[str, ...]:
        """Make the term's setter, and return the names of the joints that it acts on."""
        rig = self._task.rig()
        if rig is None or not rig.driven:
            raise UserError(f"{parameter} needs a robot with joints; remove the term")
        # One randomization serves all of a task's options, also those that leave it no servos.
        of_fingers = parameter in OF_THE_FINGERS
        if parameter == "target_ramp" or not (of_fingers or takes_targets(self._task)):
            return ()
        joints = servoed_joints(self._task, self._engine.model, of_fingers)
        names = [joint.simulated for joint in joints]
        is_by_torque = any(joint.grips and joint.servo for joint in rig.driven)
        if of_fingers and not (joints or is_by_torque):
            raise UserError(f"{parameter} needs a finger with a position servo; remove the term")
        if parameter not in _TOP_SPEEDS:
            self._setters[name] = mujoco_parameters.DRIVE_SETTERS[parameter](self._engine, names)
        elif joints:
            period_s = self._spec.control_period_s
            self._top_speeds[parameter] = TopSpeeds(self._engine, joints, period_s)
        return tuple(names)

    def _measured_entries(self, term: Term) -> Array:
        layout = self._spec.observation
        computed = self._task.computed
        measured = measured_fields(self._task)
        for target in term.target:
            if target.partition(".")[0] in computed:
                raise UserError(
                    f"'{target}' is computed from other fields and shares their errors. "
                    f"Name a measured one: {', '.join(measured)}"
                )
            if target.partition(".")[0] in self._task.unmeasured:
                raise UserError(f"only the simulator knows '{target}', so it has no sensor to err")
        names = measured if mujoco_parameters.ALL in term.target else term.target
        return layout.indices(names, "observation entry")


def servoed_joints(task: Task, model: Any, fingers: bool) -> list[Joint]:
    """Return the task's fingers, or else its other driven joints, that have a position servo."""
    rig = task.rig()
    if rig is None:
        return []
    servoed = {model.joint(joint).name for joint in mujoco_parameters.position_servos(model)}
    return [joint for joint in rig.driven if joint.grips == fingers and joint.simulated in servoed]


def _check_values(term: Term) -> None:
    low, high = term.support
    if term.parameter in SHARES and high > 1:
        raise UserError(f"{term.parameter} runs from 0 to 1, but could be {high:g}")
    if term.parameter == "physics_steps" and not (term.is_whole and high <= _MOST_PHYSICS_STEPS):
        raise UserError(
            f"physics_steps is a whole number, at most {_MOST_PHYSICS_STEPS}; "
            "use an integer or constant distribution"
        )
    if term.parameter in _POSITIVE and low <= 0:
        raise UserError(f"{term.parameter} must stay above 0, but could be {low:g}")
    if term.parameter not in _SIGNED and low < 0:
        raise UserError(f"{term.parameter} must not be negative, but could be {low:g}")
    is_possible = high <= MAX_DELAY_STEPS and (term.is_whole or term.parameter == "target_delay")
    if term.parameter in DELAYS_IN_STEPS and not is_possible:
        raise UserError(
            f"a delay is a whole number of control steps, at most {MAX_DELAY_STEPS}; "
            "use an integer or constant distribution. Only a target_delay may have a fraction"
        )
