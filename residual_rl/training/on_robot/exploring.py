"""Lets a learner explore on the robot, and reins it in when the robot's success falls."""

import math
from collections.abc import Sequence

from residual_rl.core.progress import progress_bar, say
from residual_rl.training.on_robot.driving import Driving
from residual_rl.training.on_robot.ledger import Slot
from residual_rl.training.on_robot.policies import Policy
from residual_rl.training.on_robot.residual_update import ResidualUpdate

EXPLORING = "exploring"
_WINDOW = 20  # episodes
_STANDARD_ERRORS = 2.0
_LEAST_EXPLORATION = 1 / 8


def has_fallen(recent: Sequence[bool], usual: float) -> bool:
    """Return whether too many of the last episodes failed for a `usual` success rate."""
    failures = len(recent) - sum(recent)
    expected = len(recent) * (1 - usual)
    return failures > expected + 1 + _STANDARD_ERRORS * math.sqrt(expected * usual)


def explore(
    driving: Driving, policy: Policy, learner: ResidualUpdate, episodes: int, usual: float
) -> None:
    """Play and learn from up to `episodes`. `usual` is the incumbent's success rate."""
    recent: list[bool] = []
    with (
        driving.session(policy, actor=learner.explore),
        progress_bar(EXPLORING, episodes, "episode") as bar,
    ):
        for number in range(episodes):
            played = driving.episode(Slot(EXPLORING, policy.name, number))
            for recording in driving.ledger.recording(played):
                learner.learn(recording, played.success, explored=True)
            bar.update()
            recent = [*recent, played.success][-_WINDOW:]
            if not has_fallen(recent, usual):
                continue
            fall = f"Success fell to {sum(recent)} of {len(recent)}"
            if learner.exploration <= _LEAST_EXPLORATION:
                say(f"{fall} with hardly any noise, so exploring ends.")
                return
            learner.exploration = learner.exploration / 2
            recent = []
            say(f"{fall}, so the exploration is halved.")
