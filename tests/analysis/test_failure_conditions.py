import numpy as np
import pytest
from scipy.stats import fisher_exact

from residual_rl.analysis.failure_conditions import _chance_of_as_many, failure_conditions
from residual_rl.core.layout import Field, Layout

LAYOUT = Layout([Field("friction"), Field("delay", (), "steps"), Field("mass"), Field("noise")])


def drawn(random, count):
    columns = random.random(count), random.integers(0, 3, count), random.random(count)
    return np.column_stack([*columns, np.full(count, 0.002)])


@pytest.mark.parametrize("seed", range(5))
def test_the_chance_is_fishers(seed):
    inside, failed = np.random.default_rng(seed).random((2, 200)) < [[0.3], [0.15]]
    table = [[(row & column).sum() for column in (failed, ~failed)] for row in (inside, ~inside)]
    wanted = fisher_exact(table, alternative="greater").pvalue
    assert _chance_of_as_many(inside, failed) == pytest.approx(wanted)


def test_it_names_the_parameters_behind_the_failures_and_no_other():
    parameters = drawn(np.random.default_rng(0), 1000)
    failed = (parameters[:, 0] < 0.1) & (parameters[:, 1] == 2)
    found = {one["parameter"]: one for one in failure_conditions(LAYOUT, parameters, ~failed)}
    assert list(found) == ["friction", "delay"] and found["friction"]["side"] == "at most"
    assert (found["delay"]["side"], found["delay"]["edge"]) == ("at least", 2)
    late = int((parameters[:, 1] == 2).sum())
    assert found["delay"]["inside"] == {"episodes": late, "failures": failed.sum()}
    assert found["delay"]["outside"] == {"episodes": 1000 - late, "failures": 0}


def test_failures_by_chance_rarely_name_any():
    random = np.random.default_rng(1)
    trials = (
        failure_conditions(LAYOUT, drawn(random, 200), random.random(200) < 0.8) for _ in range(200)
    )
    assert sum(map(bool, trials)) <= 10
    assert not failure_conditions(LAYOUT, drawn(random, 50), np.ones(50, dtype=bool))
