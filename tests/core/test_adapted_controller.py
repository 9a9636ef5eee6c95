"""The predictor and the trim inside the one controller."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from residual_rl.core.adaptation import Adaptation, Trim
from residual_rl.core.controller import Controller, ControllerSpec
from residual_rl.core.environment import Outcome
from residual_rl.core.episode import Trace
from residual_rl.core.predictor import Predictor, PredictorInputs
from residual_rl.core.wrapped_base import WrappedBase
from residual_rl.learn.deadline import Deadline, worth_of_success
from residual_rl.learn.predictor_fitting import PredictorFitting
from tests.learn.toy import SPEC, Halfway, Line, loop

BOTH, POSITION = np.array([0, 1]), np.array([0])


def random_predictor(seed, scale=1.0):
    random, size = np.random.default_rng(seed), PredictorInputs(SPEC, BOTH, POSITION, 2, 1).size
    weights = {"seen": BOTH, "predicted": POSITION, "history": np.array([2])}
    weights |= {"shift": np.zeros(size), "gain": np.ones(size), "scale": np.array([scale])}
    for number, shape in enumerate([(size, 8), (8, 8), (8, 1)]):
        weights[f"weight{number}"] = random.normal(size=shape)
        weights[f"bias{number}"] = random.normal(size=shape[1])
    return Predictor(SPEC, weights)


def shifting(offset):
    return Trim(np.ones(2), np.array([offset, 0.0]), np.ones(1), np.zeros(1))


class Summing(WrappedBase):
    """A controller with a state of its own: it commands a tenth of the sum of its errors."""

    label = "summing"

    @staticmethod
    def make():
        errors = []
        return lambda seen: errors.append(seen[1] - seen[0]) or [0.1 * sum(errors)]


def test_the_predictors_inputs_by_hand():
    inputs = PredictorInputs(SPEC, BOTH, POSITION, history=2, count=1)
    assert inputs(np.array([[1.0, 9.0]])).tolist() == [[1, 9, 0, 0, 0, 0, 0, 1]]
    inputs.record(np.array([[0.5]]))
    # It moved by 2. The mean of 1 and 3 lies 1 below the present reading.
    assert inputs(np.array([[3.0, 9.0]])).tolist() == [[3, 9, 2, 0, -1, 0.5, 0, 2]]
    inputs.reset(np.array([True]))
    assert inputs(np.array([[7.0, 9.0]])).tolist() == [[7, 9, 0, 0, 0, 0, 0, 1]]


def test_the_target_is_the_truth_when_the_command_takes_effect():
    truth = np.arange(5.0)[:, None, None] * [[1.0], [10.0]]
    trace = Trace(truth[:4] + 0.5, truth, np.zeros((4, 2, 1)), np.array([4, 3]), np.array([0, 2]))
    errors, known = trace.errors()
    assert known.T.tolist() == [[True] * 4, [True, True, False, False]]
    assert errors[known].ravel().tolist() == [-0.5, 19.5, -0.5, 19.5, -0.5, -0.5]


def test_the_effect_and_the_residual_share_one_bound():
    controller_spec = ControllerSpec(SPEC, Halfway, {}, {"move": 0.2})
    adapted = controller_spec.adapted(Adaptation({}, trim=shifting(-0.2)))
    seen = np.array([[0.0, 1.0]])
    # The raw reading asks for 0.5 and the shifted one for 0.6, which is half the bound more.
    for residual, command in [(0.0, 0.6), (0.25, 0.65), (1.0, 0.7), (-1.0, 0.4)]:
        decision = Controller(adapted, 1, lambda _, r=residual: np.array([[r]]))(seen)
        assert decision.command[0, 0] == pytest.approx(command)
    faded = Controller(adapted, 1)(seen, lambda base, correction: base + 0 * correction)
    assert faded.command[0, 0] == Controller(adapted.as_given(), 1)(seen).command[0, 0] == 0.5


@given(st.integers(0, 10**6), st.sampled_from([Halfway, Summing]))
def test_no_predictor_or_actor_leaves_the_bound_around_the_raw_base(seed, base):
    random = np.random.default_rng(seed)
    controller_spec = ControllerSpec(SPEC, base, {}, {"move": 0.2})
    wild = Adaptation({}, random_predictor(seed, 100.0), shifting(random.normal()))
    controller = Controller(
        controller_spec.adapted(wild), 4, lambda _: 9 * random.normal(size=(4, 1))
    )
    plain = base(SPEC, 4)
    for _ in range(SPEC.episode_steps):
        seen = random.uniform(-1, 1, (4, 2))
        if base is Halfway:  # its phase follows the corrected readings
            plain.restore(controller.base.snapshot())
        assert np.abs(controller(seen).command - plain(seen)).max() <= 0.2 + 1e-12


def test_a_closed_gate_stops_the_predictor_too():
    gated = ControllerSpec(SPEC, Halfway, {}, {"move": 0.5}, off_in=["go"])
    controller = Controller(gated.adapted(Adaptation({}, trim=shifting(-0.4))), 1)
    assert controller(np.array([[0.0, 1.0]])).command[0, 0] == 0.5


def test_a_correction_never_carries_a_reading_further_out_of_its_usual_range():
    adaptation = Adaptation({}, trim=shifting(0.5), usual=np.array([[-1.0, -1.0], [1.0, 1.0]]))
    seen = np.array([[0.0, 0.0], [0.8, 0.0], [3.0, 0.0], [-3.0, 0.0]])
    assert adaptation.reading(seen, None)[:, 0].tolist() == [0.5, 1.0, 3.0, -2.5]


@pytest.mark.parametrize("base", [Halfway, Summing])
def test_previews_and_stored_states_change_no_command(base):
    adapted = ControllerSpec(SPEC, base, {}, {"move": 0.5}, history=1, clock=True).adapted(
        Adaptation({}, random_predictor(0, 0.01))
    )
    plain, disturbed = Controller(adapted, 2), Controller(adapted, 2)
    for seen in np.random.default_rng(0).uniform(-1, 1, (3, 2, 2)):
        features = disturbed.preview(seen)[0]
        state, disturbed = disturbed.state(), Controller(adapted, 2)
        disturbed.load_state(state)
        one, other = plain(seen), disturbed(seen)
        assert (one.command == other.command).all() and (one.features == features).all()
        assert one.effect.any()


def test_the_replay_rebuilds_the_clock_and_the_corrected_base_action():
    adapted = ControllerSpec(SPEC, Halfway, {}, {"move": 0.5}, history=1, clock=True).adapted(
        Adaptation({}, trim=shifting(0.1))
    )
    learning = loop("td3", Line(1), controller_spec=adapted)
    seen, collect = [], learning.collector.collect
    learning.collector.collect = lambda length: seen.append(collect(length)) or seen[-1]
    while len(seen) < 3:
        learning.iterate(1)
    lived = np.concatenate([one.before.features[0] for one in seen[:3]])
    clock = [name for name, _ in adapted.features.describe()].index("clock")
    assert lived[:, clock] == pytest.approx([0, 1 / 3, 2 / 3])
    rebuilt = learning.replay.states(np.arange(3))[:, : adapted.features.size]
    assert rebuilt == pytest.approx(lived, abs=1e-6)


def test_a_deadline_is_a_true_end_that_charges_for_a_failure():
    env = Deadline(Line(1, goal=1.0), worth=50.0)  # doubles the task's reward
    env.reset(np.array([True]), np.zeros(1, dtype=np.uint64))
    outcomes = [env.step(np.array([[0.25]])) for _ in range(3)]
    assert [one.reward[0] for one in outcomes] == pytest.approx([-1.5, -1.0, -100.5])
    assert outcomes[-1].terminated[0] and not outcomes[-1].truncated[0]


@pytest.mark.parametrize(("success_rate", "worth"), [(0.99, 40), (0.775, 26), (0.3, 12)])
def test_the_tasks_reward_counts_for_less_as_failures_get_rare(success_rate, worth):
    assert worth_of_success(2.0, success_rate) == pytest.approx(worth)


class Breaking(Line):
    """Four episodes end at once: by each of two causes, by neither, and in success."""

    spec = dataclasses.replace(SPEC, causes={"too_hard": "", "dropped": ""})

    def step(self, command):
        too_hard, dropped, _, success = np.eye(4, dtype=bool)
        ended = np.ones(4, dtype=bool)
        failures = {"too_hard": too_hard, "dropped": dropped}
        return Outcome(np.zeros(4), ended, ~ended, success, ~ended, failures=failures)


@pytest.mark.parametrize(
    ("limits", "rewards"),
    [
        ({}, [-100, -100, -100, 0]),
        ({"too_hard": 0.01, "settle_seconds": 2.0}, [-300, -100, -100, 0]),
        ({"too_hard": 0.01, "dropped": 0.0}, [-300, -300, -100, 0]),
    ],
)
def test_a_failure_costs_more_if_its_cause_has_a_limit(limits, rewards):
    env = Breaking(4)
    env.spec = env.spec.limited(limits)
    outcome = Deadline(env, worth=1.0).step(np.zeros((4, 1)))
    assert outcome.reward.tolist() == rewards


def test_the_fit_finds_smiths_predictor_and_its_mirror_image():
    """A point moves by its command two steps late, so it will move by the last two commands."""
    commands = np.random.default_rng(0).uniform(0, 0.2, (20, 200, 1))  # all to the right
    position = np.cumsum(np.concatenate([np.zeros((3, 200, 1)), commands[:-2]]), axis=0)
    truth = np.concatenate([position, np.ones_like(position)], axis=2)
    fitting = PredictorFitting(SPEC, BOTH, POSITION, 3, SPEC.symmetry, seed=0)
    fitting.add(Trace(truth[:-1], truth, commands, np.full(200, 20), np.full(200, 2)))
    predictor = fitting.fit(300)
    for sign in (1, -1):
        inputs = predictor.inputs(200)
        for step in range(12):
            seen = sign * truth[step]
            predicted = predictor(inputs(seen), seen)
            inputs.record(sign * commands[step])
        assert np.abs(predicted - sign * truth[13]).mean(axis=0) == pytest.approx([0, 0], abs=0.01)


@pytest.mark.parametrize("part", ["weight1", "predicted", "shift"])
def test_a_stored_predictor_of_another_shape_is_refused(part):
    state = Adaptation({}, random_predictor(0)).state()
    assert Adaptation.from_state(SPEC, state).predictor.entries == ["achieved_goal"]
    state["predictor"] = {**state["predictor"], part: np.full(3, 7)}
    with pytest.raises(ValueError, match="does not fit"):
        Adaptation.from_state(SPEC, state)
