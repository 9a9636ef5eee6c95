"""The standard errors of a simulator that apply to a task. docs/margins.md lists them."""

import glob
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.sim.backends.bullet_model import contacts
from residual_rl.sim.backends.engines import engine_type
from residual_rl.sim.randomizer import servoed_joints
from residual_rl.task.randomization import MAX_DELAY_STEPS, Randomization, Term
from residual_rl.task.task import Task, measured_fields, takes_targets

# No training meets these, so the report's margins against them are a test.
HELD_OUT = (
    "uneven servos",
    "lower top speeds",
    "harder contact",
    "another physics step",
    "dropped readings",
)
_LEAST_DELAY_S = 0.02


@dataclass(frozen=True)
class Error:
    """One way in which a simulator may be wrong, at one size.

    Attributes:
        kind: as in "a slower gripper".
        name: the kind at this size, as in "a gripper of 0.08 m/s".
        reliance: what a policy that fails here needs, as in "a gripper faster than 0.08 m/s".
        size: as the axis of a plot shows it.
        is_large: whether it is the larger of its kind's two sizes.
        term: makes the error, on top of a randomization.
    """

    kind: str
    name: str
    reliance: str
    size: str
    is_large: bool
    term: Term

    @property
    def change(self) -> Randomization:
        """The term, under a name that no user's term has."""
        return {f"error of {self.term.parameter} {' '.join(self.term.target)}": self.term}

    @property
    def is_held_out(self) -> bool:
        """Whether `train` leaves it alone."""
        return self.kind in HELD_OUT


def standard_errors(task: Task, engine: str) -> list[Error]:
    """Return each error that the task and the engine can have, at a moderate and a large size."""
    lacks = engine_type(engine).lacks
    errors = [*_of_the_link(task, lacks), *_of_the_readings(task)]
    if "mass" not in lacks:
        model = task.scene(engine).model
        errors += _of_the_drives(task, model)
        errors += _of_the_physics(task, model)
    return [error for error in errors if error.term.parameter not in lacks]


def _kind(
    kind: str, terms: Sequence[Term], sizes: Sequence[str], name: str, reliance: str
) -> Iterator[Error]:
    """`name` and `reliance` have a place for the size."""
    for is_large, term, size in zip((False, True), terms, sizes, strict=True):
        yield Error(kind, _with_size(name, size), _with_size(reliance, size), size, is_large, term)


def _with_size(phrase: str, size: str) -> str:
    """It is "2 times their lag", but "50% of their lag"."""
    return re.sub("% (?=their|its)", "% of ", phrase.format(size))


def _factors(
    kind: str,
    parameter: str,
    factors: tuple[float, float],
    name: str,
    reliance: str,
    target: Sequence[str] = (),
) -> Iterator[Error]:
    sizes = [f"{factor:.0%}" if factor < 1 else f"{factor:g} times" for factor in factors]
    return _kind(kind, _constants(parameter, factors, target), sizes, name, reliance)


def _constants(parameter: str, values: Sequence[float], target: Sequence[str] = ()) -> list[Term]:
    return [Term(parameter, "constant", tuple(target), value=value) for value in values]


def _delays(task: Task, shortest: int) -> tuple[list[int], list[str]]:
    """Return two delays, in control steps and in words. Very short steps count in groups."""
    period_s = task.spec.control_period_s
    steps = min(shortest * math.ceil(_LEAST_DELAY_S / period_s - 1e-6), MAX_DELAY_STEPS // 2)
    return [steps, 2 * steps], [f"{1000 * period_s * n:.0f} ms" for n in (steps, 2 * steps)]


def _of_the_link(task: Task, lacks: Sequence[str]) -> Iterator[Error]:
    steps, sizes = _delays(task, 1)
    terms = _constants("action_delay" if "target_delay" in lacks else "target_delay", steps)
    return _kind("longer latency", terms, sizes, "{} more latency", "less than {} more latency")


def _of_the_readings(task: Task) -> Iterator[Error]:
    """Trackers and other sensors are late where a robot has any, and otherwise its joints."""
    rig = task.rig()
    measured = [name for name in measured_fields(task) if not name.startswith("desired_")]
    objects = tuple(f"{name}_" for name in rig.objects) if rig else ()
    sensors = {sensor.field: sensor.unit for sensor in rig.sensors} if rig else {}
    outside = [name for name in measured if name.startswith(objects) or name in sensors]
    target = outside or measured or ["all"]
    steps, sizes = _delays(task, 2 if outside else 1)
    terms = _constants("sensor_delay", steps, target)
    yield from _kind("late readings", terms, sizes, "readings {} late", "readings under {} late")
    terms = _constants("sensor_dropout", (0.3, 0.6), target)
    name = "{} of readings dropped"
    reliance = "under {} of readings being dropped"
    yield from _kind("dropped readings", terms, ("30%", "60%"), name, reliance)

    places = [f"{prefix}position" for prefix in objects]
    places += [name for name, unit in sensors.items() if unit == "m"]
    yield from _biases("tracked positions", [name for name in places if name in measured], 3, "mm")
    yield from _biases("forces", [name for name in outside if sensors.get(name) == "N"], 1, "N")
    units = {field.name: field.unit for field in task.spec.observation.fields}
    if not outside and "joint_position" in measured and units["joint_position"] == "rad":
        yield from _biases("joint angles", ["joint_position"], 5, "mrad")


def _biases(what: str, target: Sequence[str], size: int, unit: str) -> Iterator[Error]:
    if not target:
        return iter(())
    most = size * (0.001 if unit in ("mm", "mrad") else 1.0)
    terms = [Term("sensor_bias", "uniform", tuple(target), -n * most, n * most) for n in (1, 2)]
    sizes = [f"{n * size} {unit}" for n in (1, 2)]
    name = f"{what} off by up to {{}}"
    reliance = f"{what} that are right to within {{}}"
    return _kind(f"biased {what}", terms, sizes, name, reliance)


def _of_the_drives(task: Task, model: Any) -> Iterator[Error]:
    joints = servoed_joints(task, model, fingers=False) if takes_targets(task) else []
    if not joints:  # motors, muscles, or the weld that draws a hand
        name = "actuators with {} their strength"
        reliance = "actuators with over {} their strength"
        yield from _factors("weaker actuators", "gain", (0.85, 0.7), name, reliance, ["all"])
        reliance = "actuators with under {} their strength"
        yield from _factors("stronger actuators", "gain", (1.2, 1.4), name, reliance, ["all"])
        return
    name = "servos with {} their lag"
    reliance = "servos with under {} their lag"
    yield from _factors("slower servos", "servo_lag", (2, 3), name, reliance)
    name = "servos with {} their stiffness"
    reliance = "servos with over {} their stiffness"
    yield from _factors("softer servos", "servo_stiffness", (0.5, 0.25), name, reliance)
    reliance = "servos with under {} their stiffness"
    yield from _factors("stiffer servos", "servo_stiffness", (3, 9), name, reliance)
    name = "joints with {} their top speed"
    reliance = "joints with over {} their top speed"
    yield from _factors("lower top speeds", "servo_speed", (0.7, 0.5), name, reliance)
    if len(joints) == 1:
        return
    sizes = ("4 times", "9 times")
    for one, other, ratios in (("first", "last", (4, 9)), ("last", "first", (1 / 4, 1 / 9))):
        name = f"a {one} joint with {{}} the lag of the {other}"
        reliance = f"a {one} joint with under {{}} the lag of the {other}"
        terms = _constants("lag_ratio", ratios)
        yield from _kind(f"a slower {one} joint", terms, sizes, name, reliance)
    terms = [Term("joint_stiffness", "log_uniform", (), 1 / most, most) for most in (2, 4)]
    name = "each joint's stiffness off by up to {}"
    reliance = "each joint's stiffness being right to within {}"
    yield from _kind("uneven servos", terms, ("2 times", "4 times"), name, reliance)


def _of_the_physics(task: Task, model: Any) -> Iterator[Error]:
    if contacts(model)[1]:
        yield from _of_the_gripper(task, model)
        name = "contacts that give {} as much"
        reliance = "contacts that give under {} as much"
        yield from _factors("softer contact", "contact_softness", (3, 9), name, reliance)
        reliance = "contacts that give over {} as much"
        yield from _factors("harder contact", "contact_softness", (0.3, 0.1), name, reliance)
    sizes = [f"{1000 * model.opt.timestep / divisions:.2g} ms" for divisions in (2, 3)]
    name = "a physics step of {}"
    reliance = "a physics step longer than {}"
    terms = _constants("physics_steps", (2, 3))
    yield from _kind("another physics step", terms, sizes, name, reliance)
    yield from _of_the_load(task, model)


def _of_the_gripper(task: Task, model: Any) -> Iterator[Error]:
    fingers = servoed_joints(task, model, fingers=True)
    if not fingers:
        return
    shares = (0.4, 0.2)
    sizes = [f"{share * fingers[0].max_speed:.2g} {fingers[0].unit}/s" for share in shares]
    name = "a gripper of {}"
    reliance = "a gripper faster than {}"
    yield from _kind("a slower gripper", _constants("gripper_speed", shares), sizes, name, reliance)
    name = "a gripper with {} its force"
    reliance = "a gripper with over {} its force"
    yield from _factors("a weaker gripper", "gripper_force", (0.5, 0.25), name, reliance)


def _of_the_load(task: Task, model: Any) -> Iterator[Error]:
    """What the robot handles is heavier. Or else it carries more, or is heavier itself."""
    kind = "a heavier load"
    moves = model.body_dofnum[model.body_weldid] > 0
    handled = _handled_bodies(task, model, moves)
    if handled:
        name = "objects with {} their mass"
        reliance = "objects with under {} their mass"
        return _factors(kind, "mass", (1.5, 2.5), name, reliance, handled)
    if any(variable.name == "payload" for variable in task.variables):
        masses = [float(f"{share * model.body_mass[moves].sum():.1g}") for share in (0.03, 0.1)]
        sizes = [f"{mass:g} kg" for mass in masses]
        terms = _constants("payload", masses)
        return _kind(kind, terms, sizes, "{} more load", "less than {} more load")
    name = "a robot with {} its mass"
    reliance = "a robot with under {} its mass"
    return _factors(kind, "mass", (1.1, 1.2), name, reliance, ["all"])


def _handled_bodies(task: Task, model: Any, moves: Array) -> list[str]:
    """Return the tracked objects' bodies and those that move with them, as a term's targets."""
    rig = task.rig()
    handled = np.zeros(model.nbody, dtype=bool)
    for name in rig.objects if rig else ():
        site = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, name)
        if site >= 0 and moves[model.site_bodyid[site]]:
            trees = model.dof_treeid[model.body_dofadr[model.body_weldid]]
            handled |= moves & (trees == trees[model.site_bodyid[site]])
    names = (model.body(body).name for body in np.flatnonzero(handled))
    return [glob.escape(name) for name in names if name]
