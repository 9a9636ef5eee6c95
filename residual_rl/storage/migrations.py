"""Turns what earlier releases stored into today's form. No other module knows the old names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from residual_rl.core.rotations import matrix_from_quaternion

_VISION_KEYS = {"shake_m": "perturbation_m", "shake_rad": "perturbation_rad"}

# The checkpoint format keeps these names on disk. The code knows each by the second.
_CHECKPOINT_KEYS = {
    "eyes": "image_encoder",
    "shake": "perturbation",
    "shaken": "perturbed_actor",
    "table": "action_set",
    "widening": "adr",
}
_SWAPPED_KEYS = _CHECKPOINT_KEYS | {new: old for old, new in _CHECKPOINT_KEYS.items()}


def current_run(config: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Return the data of a run's config.yaml, of this format version, as today's."""
    current = _renamed(config, {"widening": "adr"})
    if version < 3 and isinstance(current.get("env"), Mapping):
        current["env"] = _env_of_format_2(current["env"])
    if isinstance(current.get("algo"), Mapping):
        current["algo"] = _with_schedule(current["algo"])
    return current


def current_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Return the data of a bundle's manifest.json as today's. It keeps its `format_version`."""
    current = dict(manifest)
    if current["format_version"] < 3 and isinstance(current.get("env"), Mapping):
        current["env"] = _env_of_format_2(current["env"])
        rig = current.get("rig")
        if isinstance(rig, Mapping) and isinstance(rig.get("arm"), Mapping):
            options = {"stand_in_options": {"arm": "servos"}, "converts": True}
            current["rig"] = {**rig, **options, "arm": _arm_at_its_grip(rig["arm"])}
    return current


def with_success_rule(env: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a stored `env`. Before it was asked, a Gymnasium episode failed if it terminated."""
    return {"terminated_means": "failure", **env} if env.get("task") == "gym:Gym" else env


def swapped_checkpoint_key(key: Any) -> Any:
    """Return a checkpoint entry's name in the code for its name on disk, or the reverse."""
    if not isinstance(key, str):
        return key
    first, dot, rest = key.partition(".")
    return _SWAPPED_KEYS.get(first, first) + dot + rest


def _with_schedule(algo: Mapping[str, Any]) -> dict[str, Any]:
    """The learning rate's schedule used to be one number: its share at the end of the run."""
    current = dict(algo)
    share = current.pop("final_learning_rate_share", None)
    if share is not None:
        current["schedules"] = {**current.get("schedules", {}), "learning_rate": {"end": share}}
    return current


def _env_of_format_2(env: Mapping[str, Any]) -> dict[str, Any]:
    """These were trained on a welded hand, or on joints whose targets nothing limited."""
    if isinstance(env.get("vision"), Mapping):
        env = {**env, "vision": _renamed(env["vision"], _VISION_KEYS)}
    if str(env.get("task")).startswith(("fetch:", "door:")):
        return {"arm": "mocap", **env}
    return {"guards": {"simulated": False}, **env}


def _arm_at_its_grip(arm: Mapping[str, Any]) -> dict[str, Any]:
    """The hand's frame used to be the last link's, with the grip at an offset within it."""
    current = dict(arm)
    offset = current.pop("grip_offset", (0.0, 0.0, 0.0))
    axes = matrix_from_quaternion(np.array(arm["hand_quaternion"]))
    current["hand_position"] = (arm["hand_position"] + axes @ offset).tolist()
    return current


def _renamed(settings: Mapping[str, Any], new_names: Mapping[str, str]) -> dict[str, Any]:
    """A value under an old name wins, since the one under the new name may be a default."""
    renamed = dict(settings)
    for old, new in new_names.items():
        if old in renamed:
            renamed[new] = renamed.pop(old)
    return renamed
