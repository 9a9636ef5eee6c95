"""Ends a `while` loop that other numbers have made endless, so that the search can go on.

Two thresholds that were equal may leave a gap in which a state machine spins, and an iteration
may no longer converge.
"""

import ast
from collections.abc import Callable
from typing import Any

TURN = "<turn>"  # the name under which a copy's code finds `LoopCounter.turn`
MOST_TURNS = 100_000


class EndlessLoop(RuntimeError):
    """The controller's loops did not end within a step."""


class LoopCounter:
    """Counts the turns of all the loops in one copy of a controller.

    Args:
        is_on: false for the controller as it is written, which may take as long as it likes.
    """

    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        self._turns = 0

    def turn(self) -> bool:
        """Count one, and return True."""
        self._turns += self._is_on
        if self._turns > MOST_TURNS:
            raise EndlessLoop(f"with these numbers, a loop did not end in {MOST_TURNS:,} turns")
        return True

    def step(self, controller: Callable[[Any], Any], observation: Any) -> Any:
        """Return the controller's answer. The count starts anew."""
        self._turns = 0
        return controller(observation)


def count_turns(tree: ast.AST) -> None:
    """Change `while test:` to `while turn() and test:` throughout a tree."""
    for loop in [node for node in ast.walk(tree) if isinstance(node, ast.While)]:
        turn = ast.Call(ast.Name(TURN, ast.Load()), [], [])
        loop.test = ast.copy_location(ast.BoolOp(ast.And(), [turn, loop.test]), loop.test)
        ast.fix_missing_locations(loop.test)
