"""Observations, actions and the left-right symmetry of the walker. x is forward and z is up."""

import functools
from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np

from residual_rl.core.layout import Field, Layout
from residual_rl.core.measures import SUCCESS, Gait, Measure
from residual_rl.core.spec import TaskSpec
from residual_rl.core.symmetry import Mirror
from residual_rl_envs.walker.anatomy import LEG_JOINTS, MUSCLES, SIDES

Objective: TypeAlias = Literal["walk", "run"]

TICK_S = 0.01  # the challenge's step
DISTANCE = Measure("distance", "distance (m)", 1, ".2f")
EFFORT = Measure("effort", "effort", -1, ".4f", averaged=True)
SPEED_ERROR = Measure("speed_error", "speed error (m/s)", -1, ".3f", averaged=True)


def on_both_sides(names: Iterable[str]) -> tuple[str, ...]:
    """Return every name with one side's suffix, then every name with the other's."""
    return tuple(f"{name}_{side}" for side in SIDES for name in names)


JOINTS = on_both_sides(LEG_JOINTS)
MUSCLE_NAMES = on_both_sides(MUSCLES)
CONTACTS = on_both_sides(("heel", "toe"))
LANDMARKS = ("head", "mass_centre", *on_both_sides(("ankle", "toe")))
ACTION = Layout([Field("excitation", MUSCLE_NAMES)])

_GAIT = Gait(
    sides=SIDES,
    contact="foot_load.{side}",
    curves={
        "joint angle (degrees)": {j: f"joint_position.{j}_{{side}}" for j in LEG_JOINTS},
        "ground force (body weights)": {"foot": "foot_load.{side}"},
        "activation": {m.replace("_", " "): f"muscle_activation.{m}_{{side}}" for m in MUSCLES},
    },
)


@functools.cache
def walker_spec(
    objective: Objective, action_repeat: int, seconds: float, centring_entry: bool
) -> TaskSpec:
    """Return the task's layouts, limits and left-right symmetry.

    Args:
        objective: "walk" is judged by success, and any other by distance.
        action_repeat: the benchmark's own steps in one control step.
        seconds: an episode's length.
        centring_entry: whether the observation has the pelvis's position along the track.
    """
    points = tuple(f"{name}_{axis}" for name in LANDMARKS for axis in "xz")
    observation = Layout(
        [
            *([Field("pelvis_x", (), "m")] if centring_entry else []),
            Field("pelvis_height", (), "m"),
            Field("pelvis_tilt", (), "rad"),  # backwards from the vertical
            Field("pelvis_velocity", ("x", "z"), "m/s"),
            Field("pelvis_spin", (), "rad/s"),
            Field("pelvis_advance", (), "m"),  # in the last step
            Field("joint_position", JOINTS, "rad"),
            Field("joint_velocity", JOINTS, "rad/s"),
            Field("body_position", points, "m"),  # from the pelvis
            Field("body_velocity", points, "m/s"),
            Field("muscle_activation", MUSCLE_NAMES),
            Field("muscle_length", MUSCLE_NAMES, "best lengths"),
            Field("muscle_force", MUSCLE_NAMES, "nominal maxima"),
            Field("ligament_torque", (), "N m"),
            Field("foot_contact", CONTACTS, "body weights"),
            Field("foot_load", SIDES, "body weights"),
            Field("obstacle", ("ahead", "height", "radius"), "m"),
        ]
    )
    walks = objective == "walk"
    return TaskSpec(
        observation=observation,
        action=ACTION,
        action_low=np.zeros(ACTION.size),
        action_high=np.ones(ACTION.size),
        control_period_s=action_repeat * TICK_S,
        episode_steps=max(1, round(seconds / (action_repeat * TICK_S))),
        symmetry=(Mirror(swap=(("left", "right"),)),),
        measures=(DISTANCE, EFFORT, SPEED_ERROR) if walks else (DISTANCE, EFFORT),
        objective=SUCCESS if walks else DISTANCE,
        tuned_for_return=True,
        gait=_GAIT,
    )
