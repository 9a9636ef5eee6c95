"""Returns and advantages. A time limit bootstraps from the final state; a termination does not."""

import numpy as np

from residual_rl.core.arrays import Array


def advantages(
    rewards: Array, values: Array, next_values: Array, ended: Array, discount: float, decay: float
) -> Array:
    """Generalized advantage estimation (Schulman et al., 2016). All arrays are (time, batch).

    A_t = delta_t + discount * decay * A_{t+1}, restarting where an episode ended, with
    delta_t = r_t + discount * next_values_t - values_t. At an episode's end, `next_values` is the
    value of its final state after a time limit, and zero after a termination.
    """
    result = rewards + discount * next_values - values
    for t in reversed(range(len(rewards) - 1)):
        result[t] += discount * decay * ~ended[t] * result[t + 1]
    return result


def n_step_return(
    rewards: Array, steps: Array, terminated: Array, discount: float
) -> tuple[Array, Array]:
    """Return the discounted sum of each row's first `steps` rewards, and the weight of the value
    that follows them: discount ** steps, or zero if the episode `terminated` there.
    """
    ahead = np.arange(rewards.shape[1])
    total = (rewards * (ahead < steps[:, None])) @ discount**ahead
    return total, ~terminated * discount**steps
