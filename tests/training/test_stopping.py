"""When the residual stops, on evaluations written by hand."""

import pytest

from residual_rl.training.stopping import has_stopped_gaining


def rows(success, returns, training):
    first, *rest = (
        {"success_rate": s, "mean_return": r} for s, r in zip(success, returns, strict=True)
    )
    return [first, *(row | {"train_return": t} for row, t in zip(rest, training, strict=True))]


FLAT = [0.9, 0.9, 0.89, 0.9], [-50, -50, -49.8, -51], [-60, -60.2, -59.7]


@pytest.mark.parametrize(
    ("evaluations", "patience", "stops"),
    [
        (FLAT, 3, True),
        (FLAT, 4, False),
        (FLAT, None, False),
        (([0.9, 0.9, 0.91, 0.9], *FLAT[1:]), 3, False),
        (([0.9, 0.95, 0.91, 0.9], *FLAT[1:]), 2, True),
        ((FLAT[0], [-50, -50, -49, -51], FLAT[2]), 3, False),
        ((*FLAT[:2], [-60, -60, -58]), 3, False),
        ((*FLAT[:2], [-55, -60, -58]), 2, True),
    ],
)
def test_it_stops_once_no_figure_has_passed_its_earlier_best(evaluations, patience, stops):
    assert has_stopped_gaining(rows(*evaluations), patience) == stops
