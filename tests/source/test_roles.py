"""Which of a controller's numbers are retuned, and which way a cap may move."""

import textwrap

import pytest

from residual_rl import UserError
from residual_rl.config.tunables import numbers_of
from tests.source.support import pendulum, write

FREE, TIGHTENS, RISES = (0.05, 0.8), (0.05, 0.2), (0.2, 0.8)


def built(folder, body, arguments="", top="", **env):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    text = f"import numpy as np\n{textwrap.dedent(top)}\ndef control(x, {arguments}):\n{body}\n"
    write(folder, mine=text)
    return pendulum(folder, **env)


def ranges(experiment):
    """Those of the numbers that may move."""
    ends = {k: one.range_around(one.default) for k, one in experiment.base.tunables.items()}
    return {name: pair for name, pair in ends.items() if pair[0] < pair[1]}


@pytest.mark.parametrize("place", ["argument", "constant", "local"])
@pytest.mark.parametrize(
    ("body", "ends"),
    [
        ("return np.clip(x, -p, p)", TIGHTENS),
        ("return x.clip(-p * DT, p * DT)", TIGHTENS),
        ("return np.clip(x, a_min=None, a_max=p)", TIGHTENS),
        ("return max(-p, min(p, x))", TIGHTENS),
        ("return x / max(1, abs(x) / p)", TIGHTENS),
        ("if abs(x) > p:\n    x = p * np.sign(x)\nreturn x", TIGHTENS),
        ("return p * np.tanh(x / p)", TIGHTENS),
        ("top = p\nreturn np.minimum(x, top)", TIGHTENS),
        ("return np.where(np.abs(x) > p, p * np.sign(x), x)", TIGHTENS),
        ("return sorted((-p, x, p))[1]", TIGHTENS),
        ("return min([x, p])", TIGHTENS),
        ("return np.clip(x, None, np.full(3, p))", TIGHTENS),
        ("return np.clip(x, -x.top * p, None)", TIGHTENS),
        ("x.last = min(x.wanted, x.last + p)\nx.last += x.step\nreturn x", TIGHTENS),
        ("x.last = max(x.wanted, x.last - p)\nx.last += x.step\nreturn x", TIGHTENS),
        ("x.sum = min(x.most, x.sum + p * x.error)\nx.sum += x.step\nreturn x", FREE),
        ("return max(x, p)", RISES),
        ("return min(x[0], np.clip(p * x, x[1], x[2]), p * x)", FREE),
        ("return x if abs(x) > p else x[0]", FREE),
    ],
)
def test_a_cap_is_known_by_its_use(tmp_path, body, ends, place):
    given = {"argument": {"arguments": "p=0.2"}, "constant": {"top": "p = 0.2"}, "local": {}}
    body = f"p = 0.2\n{body}" if place == "local" else body
    assert ranges(built(tmp_path, body, **given[place])) == {"p": ends}


@pytest.mark.parametrize(
    ("name", "value", "ends"),
    [
        *((name, 2.0, (0.5, 2.0)) for name in ("MAX_FORCE", "vMax", "vmax", "torque_limit")),
        ("min_height", 2.0, (2.0, 8.0)),
        ("u_min", -2.0, (-2.0, -0.5)),
        ("output_limit", -2.0, (-2.0, -0.5)),
        ("max_gain", 2.0, (0.5, 8.0)),
        ("climb_rate", 2.0, (0.5, 8.0)),
        ("alpha", 0.5, (0.125, 1.0)),
    ],
)
def test_a_cap_or_a_share_is_known_by_its_name(tmp_path, name, value, ends):
    found = ranges(built(tmp_path, f"return foreign(x, {name})", top=f"{name} = {value}"))
    assert found == {name: ends}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if x > 0.4:\n    x = 0.4\nreturn x", [(0.1, 0.4), (0.1, 0.4)]),
        ("return np.clip(x, -2, 2)", [(-2, -0.5), (0.5, 2)]),
        ("ends = (0.2, 0.8)\nreturn np.clip(x, *ends)", [(0.2, 0.8), (0.2, 0.8)]),
        ("w = 0.5\nreturn w * x + (1 - w) * x[0]", [(0.125, 1.0)]),
        ("return x + np.array([0.0, 0.0, 0.2])", [(-0.2, 0.2), (-0.2, 0.2), FREE]),
        ("return np.clip(x, -np.pi / 6, np.pi / 6)", [(6, 24), (6, 24)]),
        ("return min(x, np.pi / 6)", [(6, 24)]),
        ("return np.clip(x, 0.8 * x.low, 0.4 * x.high)", [(0.1, 0.4)]),
        ("return 0.8 * np.clip(x, -1, 1)", [(0.2, 0.8), (-1, -0.25), (0.25, 1)]),
        ('LIMITS = {"turn": 0.2, "kp": 0.2}\nreturn f(LIMITS)', [TIGHTENS, FREE]),
        ("return f(x, Limits(turn=0.2))", [TIGHTENS]),
        ("MAX_TILT = np.radians(32)\nreturn f(x, MAX_TILT)", [(8, 32)]),
        ("MASS = 1.5\nKP = 4.0 * MASS\nreturn KP * x", [(1, 16)]),
        ("x.old += 0.5 * (x.new - x.old)\nreturn x", [(0.125, 1.0)]),
        ("x.old = (1 - 0.5) * x.old + 0.5 * x.new\nreturn x", [(0.125, 1.0), (0.125, 1.0)]),
        ("return sum(w * x[j] for j, w in [(1, 0.2), (2, 0.2)])", [FREE, FREE]),
        ("return sum(w * x[j] for j, w in zip([1, 2], [0.2, 0.2]))", [FREE, FREE]),
        ("g = 0.2  # in the body-fixed frame\nreturn x.error(g * x, 0.2)", [FREE, FREE]),
        ("for _ in range(8):\n    yield x", [(2, 32)]),
        ("kp = 0.2\nif kp > 5.0:\n    raise ValueError\nreturn kp * x", [FREE]),
        ("ki = 0.0\nreturn 0.2 * x + ki * x", [(0.0, 0.2), FREE]),
        ("return 20 * x - 1.0 * x", [(5, 80), (0.25, 4)]),
        ('gains = {"a": 0.2, "b": 0.2}\nreturn min(gains["a"] * x, gains["b"])', [FREE, TIGHTENS]),
    ],
)
def test_numbers_in_the_body_get_their_ranges(tmp_path, body, expected):
    assert list(ranges(built(tmp_path, body)).values()) == expected


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("leg = 1\nreturn x[4 + 5 * leg]", "an index"),
        ("return np.zeros(3) + x.sum(axis=1)", "a shape or a count"),
        ("return x[min(x.step, 2)] + sum(x[j] for j in (0, 2))", "an index"),
        ("return np.pad(x, (1, 2)) + np.linalg.norm(x, 2)", "a shape or a count"),
        ("for i in range(3):\n    yield x[i]", "a shape or a count"),
        ("return np.power(x, 1.5) + pow(x, 2)", "an exponent"),
        ("REACH, GRASP, LIFT = 0, 1, 2\nreturn x if x.at < LIFT else GRASP", "a label"),
        ("x.side *= -1\nreturn x", "a sign"),
        ("DT = 1 / 50\nreturn x * DT", "the control period"),
        ("FREQ = 20\nx.time += 0.05\nreturn x * FREQ + (x - x.prev) * 20", "the control period"),
        ("return (x * 180 / 3.14 + 180.0) % 360.0 + x * 60 / (2 * np.pi)", "a unit conversion"),
        ("return 1 - 2 * (q.y * q.y + q.z * q.z) + f(2 * (w * z - x * y))", "part of a formula"),
        (
            "return np.sin(x / 2) + np.arccos(np.clip(x, -1, 1)) / (2 * L1 * L2)",
            "part of a formula",
        ),
        (
            "if x > 30.0:\n    raise ValueError\nreturn x",
            "the limit of a check that raises an error",
        ),
        ("SAFE_SPEED = 0.3\nreturn f(x, SAFE_SPEED)", "a cap that cannot tighten"),
        ("return x**2 + x**0.5", "an exponent"),
        ("mode = 2 if x else 3\nreturn x if mode == 2 else -x", "a label"),
        ("return -1 * x * (1 if x else -1)", "a sign"),
        ("return x if x > 0 else -x", "a test of a sign"),
        ("dt = 0.02\nreturn x / dt", "the control period"),
        ("x += x[x] * 0.05\nreturn x", "the control period"),
        ("return 9.81 * x", "a physical fact"),
        ("link_length = 0.3\nreturn link_length * x", "a physical fact"),
        ("return 0.3 * np.cos(x) + 0.25 * np.cos(x + x)", "the length of a link"),
        ("return x * 180 / np.pi + x / 1000 + 2 * np.pi", "a unit conversion"),
        ("return x * np.array([0.707, 0, 0.707, 0])", "a unit quaternion"),
        ("return x / (x + 1e-9)", "a guard against rounding"),
        ("return 3.0 * x  # fixed by the datasheet", "marked as fixed"),
        ("return np.array([\n    3.0,\n    2.0,\n])  # Fixed", "marked as fixed"),
        ("total = 0.0\nfor one in x:\n    total += one\nreturn total", "where a state starts"),
        ("return max(x, 0.0)", "a cap that cannot tighten"),
    ],
)
def test_what_is_no_gain_is_left_alone_for_a_reason(tmp_path, body, reason):
    experiment = built(tmp_path, body)
    assert {number.role.what for number in numbers_of(experiment.base).numbers} == {reason}
    assert not ranges(experiment)


def test_a_whole_number_is_retuned_unless_it_counts_indexes_or_chooses(tmp_path):
    text = """
    import collections, dataclasses
    import numpy as np

    @dataclasses.dataclass
    class Timing:
        wait: int = 8

    class Whole:
        CLOSE, LIFT = 1, 2

        def __init__(self, a=3, b=2, c=4, d=1, e=2, f=5, kp=7, verbose=True):
            self.a, self.b, self.d, self.e = a, b, d, e
            self.past = collections.deque(maxlen=c - 1)
            self.zeros, self.inner = [None] * f, print(kp)
            self.timing, self.steps, self.state = Timing(), 0, self.CLOSE

        def __call__(self, x):
            self.steps += 1
            if self.state == self.CLOSE and self.steps == self.timing.wait:
                self.state = self.LIFT
            return -self.a * x[self.b] / self.b if self.d == 1 else np.clip(x, -self.e, self.e)

        def plot(self):
            return 0.3
    """
    write(tmp_path, mine=text)
    tunables = pendulum(tmp_path, "mine.py:Whole").base.tunables
    assert list(tunables) == ["a", "e", "kp", "wait"]
    assert [name for name, one in tunables.items() if one.whole] == ["wait"]


def test_the_number_of_a_discrete_action_is_left_alone(tmp_path):
    body = "if x[2] > 0.1:\n    return 2\nchoice = 1\nreturn choice"
    assert list(ranges(built(tmp_path, body, id="MountainCar-v0")).values()) == [(0.025, 0.4)]


def test_a_constant_that_the_task_uses_too_is_left_alone(tmp_path):
    top = """
    import gymnasium
    PULL, PUSH = 12.0, 1.5
    SHOVE = 0.2
    def make():
        return gymnasium.make("Pendulum-v1", g=PULL)
    """
    experiment = built(tmp_path, "return PULL * SHOVE * x", top=top, id="mine.py:make")
    assert ranges(experiment) == {"SHOVE": FREE}


def test_ranges_override_every_guess(tmp_path):
    given = {"MAX_FORCE": [1, 9], "dt": [0.01, 0.1], "WINDOW": [2, 5]}
    top = "MAX_FORCE = 2.0\nWINDOW = 3"
    body = "return 0.7 * min(x[:WINDOW].sum() * dt, MAX_FORCE)"
    experiment = built(tmp_path, body, "dt=0.05", top, base_ranges=given)
    assert ranges(experiment) == {name: tuple(ends) for name, ends in given.items()}
    assert experiment.base.tunables["WINDOW"].whole
    with pytest.raises(UserError, match="Did you mean 'MAX_FORCE'"):
        pendulum(tmp_path, base_ranges={"MAX_FORC": [1, 2]})


def test_an_argument_that_is_left_alone_can_still_be_given_a_value(tmp_path):
    experiment = built(tmp_path, "return x * mass", "mass=1.0").with_base_params({"mass": 2.0})
    assert experiment.settings.base_params == {"mass": 2.0} and not ranges(experiment)
