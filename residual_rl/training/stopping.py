"""Decides from a run's evaluations when its residual has stopped gaining."""

from collections.abc import Sequence

from residual_rl.training.history import merit

# A return must rise by this share of its size to count. Smaller rises come by chance.
_LEAST_GAIN = 0.01


def has_stopped_gaining(rows: Sequence[dict[str, float]], patience: int | None) -> bool:
    """Return whether the last `patience` evaluations all failed to pass the earlier ones.

    An evaluation has too few episodes to show a fall in rare failures. So the return of the
    training episodes, which are many and include the cost of failing, counts too.
    """
    if patience is None or len(rows) <= patience:
        return False
    earlier = rows[:-patience]
    recent = rows[-patience:]
    if max(map(merit, recent)) > max(map(merit, earlier)):
        return False
    for name in ("mean_return", "train_return"):
        before = [row[name] for row in earlier if name in row]
        since = [row[name] for row in recent if name in row]
        best = max(before or since[:1], default=0.0)
        if max(since, default=best) > best + _LEAST_GAIN * abs(best):
            return False
    return True
