"""The progress bar of every command."""

import sys

from tqdm import tqdm


def progress_bar(label: str, total: int, unit: str, done: int = 0) -> tqdm:
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=total >= 10_000,
        dynamic_ncols=True,
        smoothing=0.05,
        # A log file gets a line now and then, not ten a second.
        mininterval=0.2 if sys.stderr.isatty() else 15.0,
        maxinterval=30.0,
        bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt} [{remaining} left, {rate_fmt}{postfix}]",
    )
