"""What `demos` says about the episodes that pass through it."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from residual_rl.core.errors import UserError
from residual_rl.data.demonstration import Demonstration, show_shapes

FORMAT_VERSION = 1


class Summary:
    """Counts the episodes that pass through `watch`, without keeping them."""

    def __init__(self) -> None:
        self._steps: list[int] = []
        self._returns: list[float | None] = []
        self._successes: list[bool | None] = []
        self._skipped: dict[str, None] = {}
        self._first = ""
        self._layout: dict[str, Any] = {}

    def watch(self, episodes: Iterable[Demonstration]) -> Iterator[Demonstration]:
        """Pass the episodes on. They must all have one layout and timing."""
        for episode in episodes:
            layout = {
                "observation_shapes": episode.shapes,
                "action_shape": list(episode.action.shape[1:]),
                "action_shapes": episode.action_parts or None,
                "frame_skip": episode.frame_skip,
                "control_period_s": episode.control_period_s,
            }
            self._first = self._first or episode.name
            for key, value in layout.items():
                first = self._layout[key] = (
                    value if self._layout.get(key) is None else self._layout[key]
                )
                if value not in (None, first):
                    raise UserError(
                        f"{episode.name} has the {key} {value}, and {self._first} has {first}; "
                        "keep them in separate folders"
                    )
            self._steps.append(episode.steps)
            self._returns.append(episode.returned)
            self._successes.append(episode.success)
            self._skipped |= dict.fromkeys(episode.skipped)
            yield episode

    def figures(self) -> dict[str, Any]:
        """Return the counts, returns and shapes, as the JSON file holds them."""
        returns = None if None in self._returns else np.array(self._returns)
        return {
            "format_version": FORMAT_VERSION,
            "episodes": len(self._steps),
            "steps": sum(self._steps),
            "mean_return": None if returns is None else float(returns.mean()),
            "returns": None if returns is None else returns.tolist(),
            "success_rate": None
            if None in self._successes
            else self._successes.count(True) / len(self._steps),
            **self._layout,
            "skipped": list(self._skipped),
        }

    def text(self) -> str:
        """Return the same figures as lines to print."""
        figures = self.figures()
        steps = self._steps
        parts = figures["action_shapes"]
        lines = [
            f"{len(steps):,} episode{'' if len(steps) == 1 else 's'}, {sum(steps):,} steps "
            f"({min(steps)} to {max(steps)} each)",
            f"Observes: {show_shapes(figures['observation_shapes'])}",
            f"Actions: {show_shapes(parts) if parts else figures['action_shape'] or 'one number'}",
            "Return: none recorded",
        ]
        returns = figures["returns"]
        if returns:
            mean = figures["mean_return"]
            lines[-1] = f"Return: mean {mean:.2f}, from {min(returns):.2f} to {max(returns):.2f}"
        for key, form in (
            ("success_rate", "Success: {:.0%}"),
            ("control_period_s", "Control period: {:g} s"),
            ("frame_skip", "Frame skip: {}"),
        ):
            lines += [] if figures[key] is None else [form.format(figures[key])]
        if self._skipped:
            lines.append(f"Not loaded (pickles, text or images): {', '.join(self._skipped)}")
        return "\n".join(lines)
