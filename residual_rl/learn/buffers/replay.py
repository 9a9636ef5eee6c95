"""A ring of raw episode rows. Histories and n-step returns are assembled when sampling."""

from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.episode import Episodes
from residual_rl.learn.collector import Penalties
from residual_rl.learn.inputs import Inputs
from residual_rl.learn.returns import n_step_return

_LEAST_ERROR = 1e-3
_SPARE_ROWS = 128  # an n-step return looks past the last row


@dataclass(frozen=True)
class Sample:
    """The target of Q(state, residual) is reward + weight * V(next_state)."""

    states: Array
    residuals: Array
    rewards: Array
    weights: Array
    next_states: Array
    chances: Array  # of being drawn, up to a common factor


class Replay:
    """If `prioritized`, rows are drawn in proportion to a priority (Schaul et al., 2016)."""

    def __init__(
        self,
        capacity: int,
        controller_spec: ControllerSpec,
        inputs: Inputs,
        penalties: Penalties,
        prioritized: bool = False,
    ) -> None:
        self._prioritized = prioritized
        self._last_drawn = np.zeros(0, dtype=np.intp)
        self._capacity = capacity
        self._controller_spec = controller_spec
        self._inputs = inputs
        self._penalties = penalties
        self._rows: dict[str, Array] = {}
        self._written = 0

    def __len__(self) -> int:
        return min(self._written, self._capacity)

    def add(self, episodes: Episodes) -> None:
        """Store whole episodes, a row for each observation. The oldest rows give way."""
        ages = np.arange(episodes.observation.shape[1])
        episode, age = np.nonzero(ages <= episodes.length[:, None])
        per_step = ("observation", "truth", "base_action", "phase", "residual", "command", "jerk")
        rows = {name: getattr(episodes, name)[episode, age] for name in (*per_step, "reward")}
        rows |= {
            "parameters": episodes.parameters[episode],
            "terminated": episodes.terminated[episode],
            "age": age,
            "remaining": episodes.length[episode] - age,
        }
        if self._controller_spec.image:
            rows["image"] = episodes.image[episode, age]
        if self._prioritized:  # a new row is as urgent as any, and a final one begins no step
            most = self._rows["priority"].max() if len(self) else 1.0
            rows["priority"] = np.where(rows["remaining"] > 0, most, 0.0)
        slots = (self._written + np.arange(len(age))) % self._capacity
        self._written += len(age)
        for name, values in rows.items():
            self._column(name, values)[slots] = values

    def sample(
        self, count: int, n_step: int, discount: float, random: np.random.Generator
    ) -> Sample:
        """Draw transitions at random.

        Args:
            count: how many.
            n_step: the most rewards to sum before bootstrapping.
            discount: for each step.
            random: the source of the draws.
        """
        rows = self._rows
        chosen = self._last_drawn = self._draw(count, random)
        remaining = rows["remaining"][chosen]
        steps = np.minimum(remaining, n_step)
        ahead = (chosen[:, None] + np.arange(n_step)) % self._capacity
        costs = self._penalties.cost(rows["residual"].take(ahead, axis=0), rows["jerk"][ahead])
        terminated = rows["terminated"][chosen] & (steps == remaining)
        rewards, weights = n_step_return(rows["reward"][ahead] - costs, steps, terminated, discount)
        following = self.states((chosen + steps) % self._capacity)
        chances = rows["priority"][chosen] if self._prioritized else np.ones(count)
        states = self.states(chosen)
        residuals = rows["residual"][chosen]
        return Sample(states, residuals, rewards, weights, following, chances)

    def prioritize(self, errors: Array, exponent: float) -> None:
        """Set the priorities of the last sample's rows from their errors."""
        self._rows["priority"][self._last_drawn] = (errors + _LEAST_ERROR) ** exponent

    def _draw(self, count: int, random: np.random.Generator) -> Array:
        # Rows are numbered as written. The oldest may have lost their history to newer ones.
        oldest = max(0, self._written - self._capacity + self._controller_spec.features.history)
        if self._prioritized:
            slots = np.arange(oldest, self._written) % self._capacity
            passed = np.cumsum(self._rows["priority"][slots], dtype=float)
            return slots[np.searchsorted(passed, passed[-1] * random.random(count), side="right")]
        chosen = random.integers(oldest, self._written, count)
        while len(final := np.flatnonzero(self._rows["remaining"][chosen % self._capacity] == 0)):
            chosen[final] = random.integers(oldest, self._written, len(final))
        return chosen % self._capacity

    def states(self, slots: Array) -> Array:
        """Rebuild exactly what the controller and the critic saw at these rows."""
        controller_spec = self._controller_spec
        back = np.arange(self._controller_spec.features.history + 1)

        def read(name: str, where: Array = slots) -> Array:
            return self._rows[name].take(where, axis=0)  # three times as quick as indexing

        age = read("age")[:, None]
        past = (slots[:, None] - np.minimum(back, age)) % self._capacity
        commands = read("command", past[:, 1:])
        commands[back[1:] > age] = controller_spec.spec.idle_action
        features = controller_spec.features(
            read("observation", past), commands, read("base_action"), read("phase"), read("age")
        )
        if controller_spec.image:
            features = np.hstack([features, read("image")])
        return self._inputs.state(features, read("truth"), read("parameters"))

    def _column(self, name: str, like: Array) -> Array:
        """Return a column with room for all that is written. It grows, since images are large."""
        column = self._rows.get(name, like[:0])
        if len(column) < min(self._written + _SPARE_ROWS, self._capacity):
            dtype = np.float32 if like.dtype.kind == "f" else like.dtype
            length = min(4 * self._written + _SPARE_ROWS, self._capacity)
            self._rows[name] = np.zeros((length, *like.shape[1:]), dtype=dtype)
            self._rows[name][: len(column)] = column
        return self._rows[name]

    def state(self) -> State:
        """Return the stored rows, for a checkpoint. They are not copies."""
        rows = {name: column[: len(self)] for name, column in self._rows.items()}
        return {"rows": rows, "written": self._written}

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        self._written = state["written"]
        for name, values in state["rows"].items():
            self._column(name, values)[: len(values)] = values
