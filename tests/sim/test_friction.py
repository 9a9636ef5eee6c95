"""The `friction` term changes a contact's sliding friction, and nothing else about it."""

import copy

import mujoco
import numpy as np
import pytest

from residual_rl.sim.backends.mujoco_engine import MujocoEngine
from residual_rl.sim.backends.mujoco_parameters import friction
from residual_rl.sim.scene import Scene

ONE = np.zeros(1, dtype=np.intp)
FIELDS = ("friction", "priority", "condim", "solref", "solimp", "adhesion")
# A soft foot that outranks the floor and a frictionless shin, as on Menagerie's quadrupeds.
FOOT = 'priority="1" condim="6" friction="0.8 0.02 0.01" solimp="0.015 1 0.022"'
SHIN = 'condim="1" friction="0.6"'


def engine_of(floor, **balls):
    bodies = "".join(
        f'<body pos="{n} 0 0.09"><freejoint/><geom name="{name}" size="0.1" {more}/></body>'
        for n, (name, more) in enumerate(balls.items())
    )
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><worldbody><geom name="floor" type="plane" size="9 9 1" {floor}/>{bodies}'
        f'</worldbody><keyframe><key qvel="{"2 0 0 1 0 5 " * len(balls)}"/></keyframe></mujoco>'
    )
    return MujocoEngine(Scene(model, {}), 1, 0.5, 1)


def with_terms(engine, **terms):
    engine.restore_model(ONE)
    for target, value in terms.items():
        friction(engine, [target])(ONE, np.array([[value]]))
    engine.restart(ONE)
    return engine


def contacts(engine):
    """Return MuJoCo's own account of each ball's contact with the floor: friction, and the rest."""
    model = copy.copy(engine.model)
    for field in FIELDS:
        getattr(model, f"geom_{field}")[:] = engine.values(f"geom_{field}")[0]
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    found = data.contact
    others = [found.dim, found.adhesion, found.friction[:, 2:], found.solref, found.solimp]
    return found.friction[:, 0].copy(), np.column_stack(others)


@pytest.mark.parametrize(
    ("target", "balls"),
    [
        ("floor", {"foot": FOOT}),
        ("floor", {"foot": FOOT, "shin": SHIN}),
        ("foot", {"foot": FOOT, "shin": SHIN}),
        ("floor", {"pad": 'condim="4" friction="0.5 0.1" solref="0.005 1"'}),
        ("pad", {"pad": 'friction="0.5" solimp="0.5 0.9 0.01"', "shin": SHIN}),
    ],
)
def test_the_models_own_value_gives_the_trajectory_of_no_term(target, balls):
    ends = []
    for terms in ({}, {target: 0.8}, {target: 0.05}):
        engine = with_terms(engine_of('friction="0.8"', **balls), **terms)
        engine.step(ONE)
        ends.append(engine.positions.copy())
    np.testing.assert_allclose(ends[1], ends[0], rtol=0, atol=1e-12)
    assert np.abs(ends[2] - ends[0]).max() > 0.01


def drawn_geom(random):
    choices = {
        "priority": [0, 0, 0, 1, -1],
        "condim": [3, 3, 4, 6],
        "friction": ["1", "0.3 0.02", "2 0.005 0.01"],
        "solref": ["0.02 1", "0.02 1", "0.005 0.7", "-900 -40"],
        "solimp": ["0.9 0.95 0.001", "0.9 0.95 0.001", "0.1 0.8 0.02"],
        "adhesion": [0, 0, 2],
    }
    return " ".join(f'{name}="{random.choice(values)}"' for name, values in choices.items())


@pytest.mark.parametrize("target", ["floor", "a"])
def test_any_mix_of_geoms_gets_the_friction_and_keeps_the_rest(target):
    random = np.random.default_rng(0)
    for _ in range(100):
        balls = {name: drawn_geom(random) for name in "abc"[: random.integers(1, 4)]}
        engine = engine_of(drawn_geom(random), **balls)
        before = contacts(engine)[1]
        value = random.uniform(0.05, 3)
        sliding, after = contacts(with_terms(engine, **{target: value}))
        np.testing.assert_allclose(sliding if target == "floor" else sliding[0], value)
        np.testing.assert_allclose(after, before, rtol=1e-9)


def test_two_terms_on_like_geoms_leave_each_other_and_a_third_alone():
    engine = with_terms(engine_of("", a="", b="", c=""), a=0.2, b=1.5)
    assert contacts(engine)[0].tolist() == [0.2, 1.5, 1.0]
