"""The second challenger: the predictor is fitted to the robot's own motion. It needs no reward."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from residual_rl.analysis.identification.windows import split
from residual_rl.config.run_config import RunConfig
from residual_rl.core.episode import Recording, Trace
from residual_rl.core.errors import UserError
from residual_rl.core.predictor import Predictor
from residual_rl.learn.predictor_fitting import PredictorFitting
from residual_rl.task.randomization import DELAYS_IN_STEPS, Randomization
from residual_rl.training.recipe.simulations import Simulations

_UPDATES = 1500
_MOST_COPIES = 50  # of the robot's episodes, so that they weigh as much as the simulated ones
_ERROR_LEFT = 0.9  # at most this share of the error on held-out episodes, to be worth a trial


def with_updated_predictor(
    config: RunConfig, terms: Randomization, recordings: Sequence[Recording]
) -> RunConfig:
    """Return the run with a predictor that foresees the robot's readings better.

    A robot has no truth to aim at, so the target is its own reading, one delay later. That
    reading's noise has no part in the input, and averages out.

    Args:
        config: the incumbent.
        terms: the randomization that best describes the robot, which gives its delay.
        recordings: of the robot, under any policy.

    Raises:
        UserError: with the reason, if there is no better predictor to be had.
    """
    record = config.record
    spec = config.experiment.spec
    if record is None or (predictor := record.adaptation.predictor) is None:
        raise UserError("the policy has no predictor")
    repeat = config.experiment.settings.action_repeat
    delays = (term.middle for term in terms.values() if term.parameter in DELAYS_IN_STEPS)
    delay = round(sum(delays) / repeat)
    if not delay:
        raise UserError("the robot has no delay, so its readings hold nothing to predict")
    whole = [one for one in recordings if np.isfinite(one.observation).all()]
    used, held_out = (_trace(part, delay, repeat) for part in split(whole, spec.episode_steps))

    symmetry = spec.symmetry if config.settings.symmetry else ()
    fitting = PredictorFitting.continuing(spec, predictor, symmetry, config.settings.seed)
    simulations = Simulations(config)
    simulations.gather(record.adaptation, 0.0, 0, fitting.add)
    for _ in range(min(simulations.player.steps // used.length.sum() + 1, _MOST_COPIES)):
        fitting.add(used)
    updated = fitting.fit(_UPDATES)
    left = _error(updated, held_out) / _error(predictor, held_out)
    if left > _ERROR_LEFT:
        raise UserError(f"a new predictor leaves {left:.0%} of the error on held-out episodes")
    adaptation = dataclasses.replace(record.adaptation, predictor=updated)
    return dataclasses.replace(config, record=dataclasses.replace(record, adaptation=adaptation))


def _trace(recordings: Sequence[Recording], delay: int, repeat: int) -> Trace:
    lengths = np.array([len(one.command) // repeat for one in recordings])
    rows = repeat * np.minimum(np.arange(lengths.max() + 1)[:, None], lengths)
    seen = np.stack([one.observation[at] for one, at in zip(recordings, rows.T, strict=True)], 1)
    sent = [
        one.command.take(at, axis=0, mode="clip")
        for one, at in zip(recordings, rows.T, strict=True)
    ]
    return Trace(seen[:-1], seen, np.stack(sent, 1)[:-1], lengths, np.full(len(lengths), delay))


def _error(predictor: Predictor, trace: Trace) -> float:
    """Return the mean absolute error, with each entry in units of its usual size."""
    memory = predictor.inputs(len(trace.length))
    misses = []
    errors, known = trace.errors()
    for observation, command, error in zip(trace.observation, trace.command, errors, strict=True):
        misses.append(predictor(memory(observation), observation) - observation - error)
        memory.record(command)
    scaled = np.array(misses)[known][:, predictor.predicted] / predictor.weights["scale"]
    return float(np.abs(scaled).mean())
