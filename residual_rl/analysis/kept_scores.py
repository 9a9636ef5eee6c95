"""The held-out episodes that `train` has scored, kept so that `compare` need not play them again.

They are used only for the same controllers under the same conditions, and only if the first few
still go as they did. That catches what no name shows, such as another build of the simulator.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Contender, Scores, gathered, score_each
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import episode_seeds
from residual_rl.storage.checkpoint import load_checkpoint, save_checkpoint

if TYPE_CHECKING:
    from residual_rl.config.run import Run

_FILE = "scores.safetensors"
_REPLAYED = 8
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Scored:
    """Each contender's scores by its key, and the seconds that playing them all took."""

    scores: dict[str, Scores]
    seconds: float


def keep_scores(run: "Run", contenders: Mapping[str, Contender], scored: Scored) -> None:
    """Store the scores of a run's `best` policy and its rivals on the first test episodes."""
    kept = {}
    for key, scores in scored.scores.items():
        columns: dict[str, Any] = {
            name: one for name, one in vars(scores).items() if isinstance(one, np.ndarray)
        }
        columns = {**columns, **scores.measures, "last_phase": scores.last_phase.tolist()}
        kept[_digest(run, run.config.experiment, contenders[key])] = columns
    save_checkpoint(run.path / _FILE, {"by_digest": kept, "seconds": scored.seconds})


def recall_scores(
    run: "Run",
    experiment: Experiment,
    player: Player,
    contenders: Mapping[str, Contender],
    seeds: Array,
) -> Scored | None:
    """Return what `keep_scores` stored, if it is what `player` would give, and otherwise None.

    The caller sees to it that the policy is the `best` one, on the engine of training.
    """
    if run.edited() or not np.array_equal(seeds, episode_seeds("test", 0, np.arange(len(seeds)))):
        return None
    try:
        stored = load_checkpoint(run.path / _FILE)
        scores = {
            key: _scores(stored["by_digest"][_digest(run, experiment, one)], player)
            for key, one in contenders.items()
        }
        seconds = float(stored["seconds"])
    except (UserError, KeyError, TypeError, ValueError, AttributeError):
        return None  # older runs have no such file, and playing gives the same
    # A diverged episode is scored as the worst of its set, so a part of the set would differ.
    if any(len(one.success) != len(seeds) for one in scores.values()):
        return None
    again = score_each(player, contenders, seeds[:_REPLAYED])
    is_same = all(_is_repeated(scores[key].first(_REPLAYED), again[key]) for key in contenders)
    return Scored(scores, seconds) if is_same else None


def _scores(kept: Mapping[str, Any], player: Player) -> Scores:
    return gathered([{name: np.asarray(column) for name, column in kept.items()}], player.spec)


def _digest(run: "Run", experiment: Experiment, contender: Contender) -> str:
    controller_spec = contender.controller_spec
    facts = [
        experiment.to_config(),
        {name: float(value) for name, value in controller_spec.base_params.items()},
        version("mujoco"),
    ]
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True, default=repr).encode())
    if contender.actor is not None:
        digest.update(run.checkpoint_path("best").read_bytes())
    return digest.hexdigest()


def _is_repeated(kept: Scores, again: Scores) -> bool:
    return np.array_equal(kept.success, again.success) and all(
        np.allclose(getattr(kept, name), getattr(again, name), _TOLERANCE, _TOLERANCE)
        for name in ("returns", "jerk", "residual_size", "settle_steps")
    )
