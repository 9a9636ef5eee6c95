"""Steps the training simulations through the controller. Both loops collect this way."""

from dataclasses import dataclass, replace

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.controller import Actor, Controller, ControllerSpec, Decision
from residual_rl.core.environment import Environment, Outcome
from residual_rl.core.hard_episodes import HardEpisodes
from residual_rl.core.seeds import Purpose, episode_seeds
from residual_rl.core.settings import within
from residual_rl.learn.automatic_randomization import AutomaticRandomization

# Replays, of which about half fail, bring the share of failed episodes up to this. Where more fail
# already, they would only take the place of new ones.
_WANTED_FAILURES, _REPLAYS_FAIL = 0.3, 0.5
_RATE_EPISODES = 400  # the new episodes over which the failure rate is averaged


@dataclass(frozen=True)
class Penalties:
    """Weights, in reward per step, of the residual's mean square and of the command's jerk."""

    size: float = within(0.0)
    jerk: float = within(0.0)

    def cost(self, residual: Array, jerk: Array) -> Array:
        """Return the reward lost in each step, for residuals, (..., entries), and jerks, (...)."""
        size = np.mean(np.minimum(np.square(residual), 1.0), axis=-1)
        return self.size * size + self.jerk * jerk


@dataclass(frozen=True)
class Transition:
    """One step of every simulation. The `next_` fields are from before any reset."""

    observation: Array
    truth: Array
    parameters: Array
    decision: Decision
    outcome: Outcome
    next_observation: Array
    next_truth: Array
    # Features, base action and phase of `next_observation`; only if some episode ended.
    final: tuple[Array, Array, Array] | None


class Collector:
    """Plays endless episodes of `env` with an actor, from the seeds of one `purpose`.

    replay_failures: whether to replay failed episodes, as far as failures are rare.
    """

    def __init__(
        self,
        env: Environment,
        controller_spec: ControllerSpec,
        actor: Actor | None,
        purpose: Purpose,
        seed: int,
        adr: AutomaticRandomization | None = None,
        replay_failures: bool = False,
    ) -> None:
        self.env, self.adr = env, adr
        self.controller = Controller(controller_spec, env.count, actor)
        self.controller.forgive_errors()
        self.steps = 0
        self._purpose, self._seed = purpose, seed
        self._returns = np.zeros(env.count)
        self._totals = dict.fromkeys(("ended", "success", "return", "diverged"), 0.0)
        self._hard = HardEpisodes(np.random.default_rng(seed), doubt=1.0)
        self._replays, self._failure_rate = replay_failures, _WANTED_FAILURES
        self._numbers = np.zeros(env.count, dtype=np.int64)
        self._is_new = np.ones(env.count, dtype=bool)
        self._first_lengths = np.zeros(env.count, dtype=np.int64)  # 0 leaves an episode whole
        self._restart(np.ones(env.count, dtype=bool))

    @property
    def diverged(self) -> int:
        """How many episodes have ended because their simulation diverged."""
        return int(self._totals["diverged"])

    def stagger(self, groups: int) -> None:
        """Cut the first episodes short, so that `groups` of simulations run evenly out of step."""
        group = np.arange(self.env.count) % groups
        self._first_lengths = group * self.env.spec.episode_steps // groups

    def step(self) -> Transition:
        """Take one step in every simulation, restart those that end, and return what happened."""
        env = self.env
        observation, truth, parameters = env.observation, env.truth, env.parameters.copy()
        decision = self.controller(observation, image=self.controller.look(env))
        played = env.step(decision.command)
        if np.any(decision.broken):
            played = replace(
                played,
                truncated=played.truncated | (decision.broken & ~played.terminated),
                success=played.success & np.logical_not(decision.broken),
                diverged=played.diverged | decision.broken,
            )
        outcome = played
        decision = self.controller.note_sent(decision, outcome.sent)
        self.steps += env.count
        if (cut := self._due_to_be_cut() & ~played.ended).any():
            outcome = replace(played, truncated=played.truncated | cut)
        ended = outcome.ended
        final = self.upcoming() if ended.any() else None
        transition = Transition(
            observation, truth, parameters, decision, outcome, env.observation, env.truth, final
        )
        self._returns += outcome.reward
        if ended.any():
            self._count(played)
            self._restart(ended)
        return transition

    def _due_to_be_cut(self) -> Array:
        count = self.env.count
        return (self._first_lengths * count == self.steps) & (self._numbers < count)

    def _count(self, outcome: Outcome) -> None:
        """Note how the episodes went that this outcome ends."""
        ended, failed = outcome.ended, ~(outcome.success | outcome.diverged)
        new = ended & self._is_new  # replays would make the policy look worse than it is
        self._totals["ended"] += float(new.sum())
        self._totals["success"] += float(outcome.success[new].sum())
        self._totals["return"] += float(self._returns[new].sum())
        self._totals["diverged"] += float(outcome.diverged.sum())
        if self.adr:
            self.adr.record(ended, outcome.success)
        if self._replays and ended.any():
            self._hard.record(self._numbers[ended], failed[ended, None])
            excess = (failed[new] - self._failure_rate).sum()
            self._failure_rate += float(excess) / max(_RATE_EPISODES, int(new.sum()))

    def upcoming(self) -> tuple[Array, Array, Array]:
        """Return the controller's `preview` of the current observations. It advances nothing."""
        return self.controller.preview(self.env.observation, self.controller.look(self.env))

    def recent(self) -> dict[str, float]:
        """Return how the new episodes since the last call went, exploration included."""
        totals, ended = self._totals, self._totals["ended"]
        if not ended:
            return {}
        means = {
            "train_success": totals["success"] / ended,
            "train_return": totals["return"] / ended,
        }
        totals.update({"ended": 0.0, "success": 0.0, "return": 0.0})
        return means

    def _restart(self, mask: Array) -> None:
        lacking = max(_WANTED_FAILURES - self._failure_rate, 0.0)
        share = lacking / (lacking + _REPLAYS_FAIL - _WANTED_FAILURES)
        self._numbers[mask], self._is_new[mask] = self._hard.draw(mask.sum(), share)
        seeds = episode_seeds(self._purpose, self._seed, self._numbers[mask])
        self.env.reset(mask, seeds, self.adr.draw(mask, seeds) if self.adr else None)
        self.controller.reset(mask)
        self._returns[mask] = 0.0

    def state(self) -> State:
        """Return the simulations, the controller and the counts, for a checkpoint."""
        return {
            "env": self.env.state(),
            "controller": self.controller.state(),
            "steps": self.steps,
            "returns": self._returns.copy(),
            "totals": dict(self._totals),
            "episodes": self._hard.state(),
            "failure_rate": self._failure_rate,
            "numbers": self._numbers.copy(),
            "is_new": self._is_new.copy(),
            **({"adr": self.adr.state()} if self.adr else {}),
        }

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        self.env.load_state(state["env"])
        self.controller.load_state(state["controller"])
        self.steps = state["steps"]
        self._returns[...] = state["returns"]
        self._totals = dict(state["totals"])
        if "episodes" in state:
            self._hard.load_state(state["episodes"])
            self._failure_rate = state["failure_rate"]
            self._numbers[...], self._is_new[...] = state["numbers"], state["is_new"]
        else:  # it was stored without replays
            self._hard.started = int(self._totals.pop("started"))
        if self.adr:
            self.adr.load_state(state["adr"])
