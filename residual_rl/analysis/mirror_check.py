"""Tests a task's declared symmetry against its simulator, its reward and its base."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import Controller, ControllerSpec
from residual_rl.core.layout import Layout
from residual_rl.core.symmetry import AffineMap, Transform

_STEPS = 12
_MOST_NAMED = 6


class MirrorCheck:
    """`env` has no randomization. Where its task cannot be placed, only the base is tested."""

    def __init__(
        self, env: Any, controller_spec: ControllerSpec, seeds: Array, simulated: bool
    ) -> None:
        self._env = env
        self._controller_spec = controller_spec
        self._seeds = seeds
        self._simulated = simulated
        self._restart()
        random = np.random.default_rng(0)
        controller = Controller(controller_spec, env.count)
        truths = [env.truth]
        commands = []
        for _ in range(min(3 * _STEPS, env.spec.episode_steps - 1) or 1):
            residual = random.uniform(-0.5, 0.5, (env.count, controller_spec.residual_size))
            commands.append(
                controller_spec.command(controller(env.observation).base_action, residual)
            )
            env.step(commands[-1])
            truths.append(env.truth)
        self._truths = np.array(truths)
        self._commands = np.array(commands)
        self._every = -(-len(commands) // _STEPS)
        self._plain = self._responses(self._truths, self._commands)

    def holds(self, element: Transform) -> bool:
        """Return whether this element of the symmetry holds, without looking for why not."""
        spec = self._env.spec
        return not self._broken(element.on(spec.observation), element.on(spec.action))

    def fault(self, element: Transform) -> str | None:
        """Return a sentence on how this element of the symmetry fails, or None if it holds."""
        spec = self._env.spec
        seen = element.on(spec.observation)
        sent = element.on(spec.action)
        broken = self._broken(seen, sent)
        if not broken:
            return None
        for name, other_seen, other_sent in _one_change(spec.observation, spec.action, seen, sent):
            if not self._broken(other_seen, other_sent):
                return f"the mirror has the wrong sign for '{name}'; change that"
        return (
            f"the mirror does not hold for {', '.join(broken[:_MOST_NAMED])}. "
            "Correct those entries, or train with symmetry=false"
        )

    def _broken(self, seen: AffineMap, sent: AffineMap) -> list[str]:
        """Return the entries in which the image's outcome is not the outcome's image."""
        spec = self._env.spec
        images = self._responses(seen(self._truths), sent(self._commands))
        maps = {"next": seen, "base": sent, "reward": AffineMap(np.eye(1), np.zeros(1))}
        names = {
            "next": [f"'{entry}'" for entry in spec.observation.entries],
            "base": [f"the base's '{entry}'" for entry in spec.action.entries],
            "reward": ["the reward"],
        }
        broken = []
        for kind, plain in self._plain.items():
            # Contact amplifies rounding, so a few steps may differ by any amount.
            error = np.quantile(np.abs(maps[kind](plain) - images[kind]), 0.8, axis=(0, 1))
            spread = plain.std(axis=(0, 1))
            # No real model is quite symmetric, which shows in an entry that hardly moves.
            for field in spec.observation.names if kind == "next" else ():
                spread[spec.observation[field]] += 0.3 * spread[spec.observation[field]].max()
            excess = np.nan_to_num(error, nan=np.inf) / (0.05 * spread + 1e-4)
            broken += [names[kind][i] for i in np.argsort(-excess) if excess[i] > 1]
        return broken

    def _responses(self, truths: Array, commands: Array) -> dict[str, Array]:
        env = self._env
        controller = Controller(self._controller_spec, self._env.count)
        responses = {}
        if self._simulated:
            following = []
            for truth, command in list(zip(truths, commands, strict=False))[:: self._every]:
                self._restart()
                env.place(truth)
                env.step(command)
                following.append(env.truth)
            responses["next"] = np.array(following)
        responses["reward"] = np.array([env.reward(truth)[:, None] for truth in truths])
        responses["base"] = np.array([controller(truth).base_action for truth in truths])
        return responses

    def _restart(self) -> None:
        self._env.reset(np.ones(self._env.count, dtype=bool), self._seeds)


def _one_change(
    observation: Layout, action: Layout, seen: AffineMap, sent: AffineMap
) -> Iterator[tuple[str, AffineMap, AffineMap]]:
    """Yield the mirror with the sign changed for one entry, or for all that share a joint."""
    entries = [*observation.entries, *action.entries]
    parts = dict.fromkeys(part for entry in entries for part in entry.split(".")[1:])
    for name in [*entries, *(part for part in parts if len(part) > 1)]:
        chosen = np.array([name == entry or name in entry.split(".")[1:] for entry in entries])
        sign = np.where(chosen, -1.0, 1.0)[:, None]
        # A position may be reflected in a plane that misses the origin.
        for offset in {0.0, *seen.offset.tolist()} if chosen.sum() == 1 else {0.0}:
            offsets = np.where(chosen, offset, np.r_[seen.offset, sent.offset])
            yield (
                name,
                AffineMap(sign[: observation.size] * seen.matrix, offsets[: observation.size]),
                AffineMap(sign[observation.size :] * sent.matrix, offsets[observation.size :]),
            )
