"""Which terms and which observation entries a fit takes in."""

from collections.abc import Sequence

import numpy as np

from residual_rl.analysis.identification.replays import steady
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.task.randomization import Term
from residual_rl.task.task import Task, measured_fields, takes_targets


def candidate_terms(experiment: Experiment) -> dict[str, Term]:
    """Return the declared terms that change the motion, and neutral ones for what they may lack.

    One kind of latency may really be the other, and any drive may be slower than it is said to be.
    """
    task = experiment.task
    terms = dict(steady(experiment.randomization))
    kinds = {term.parameter for term in terms.values()}
    rig = task.rig()
    neutral = {}
    if "action_delay" in kinds and task.can_place:
        neutral["target_delay"] = 0.0
    if rig is not None and takes_targets(task):
        fingers = [joint.grips for joint in rig.driven]
        if any(fingers):
            neutral["gripper_speed"] = 1.0
        if not all(fingers):
            neutral["servo_speed"] = 1.0
    for parameter, value in neutral.items():
        if parameter not in {*kinds, *experiment.randomization}:
            terms[parameter] = Term(parameter, "constant", value=value)
    return terms


def recorded_entries(task: Task, recordings: Sequence[Recording]) -> tuple[Array, list[str]]:
    """Return the measured entries that every recording has, and the names of the others."""
    layout = task.spec.observation
    rig = task.rig()
    given = [name for name in measured_fields(task) if not name.startswith("desired_")]
    unread = rig.unread if rig else ()
    inferred = [f"joint_{kind}.{name}" for name in unread for kind in ("position", "velocity")]
    measurable = np.setdiff1d(layout.indices(given), layout.indices(inferred))
    is_recorded = np.isfinite(np.sum([one.observation[0] for one in recordings], axis=0))
    entries = measurable[is_recorded[measurable]]
    if not len(entries):
        raise UserError("no measured entry is in every recording; leave out those that differ")
    return entries, [layout.entries[index] for index in np.setdiff1d(measurable, entries)]
