"""The parts of `identify`, each against values that were planted."""

import dataclasses

import numpy as np
import pytest

from residual_rl import api
from residual_rl.analysis.identification import measuring, sensor_delays
from residual_rl.analysis.identification.estimates import Estimate, around
from residual_rl.analysis.identification.joint_targets import as_joint_targets
from residual_rl.analysis.identification.least_squares import Unknown, descend, slopes
from residual_rl.analysis.identification.playback import Playback
from residual_rl.analysis.identification.replays import Replays
from residual_rl.analysis.identification.sharing import SharedTrials
from residual_rl.analysis.identification.windows import every_start, liveliest
from residual_rl.analysis.workers.pool import Pool
from residual_rl.config.randomization_file import read_randomization
from residual_rl.core.controller import Controller
from residual_rl.core.episode import Recording
from residual_rl.core.layout import XYZ, Field, Layout
from residual_rl.robot.rig import TARGETS
from residual_rl.task.randomization import Term
from tests.support import constant, experiment, seeds, started

TIMES = np.linspace(0, 3, 200)


def decays(each):
    """Two entries, each with a size and a rate of its own."""
    curves = [[v[f"size{n}"] * np.exp(-v[f"rate{n}"] * TIMES) for n in (0, 1)] for v in each]
    return np.swapaxes(curves, 1, 2)


@pytest.mark.parametrize("seed", range(3))
def test_least_squares_sees_past_outliers_and_keeps_to_its_limits(seed):
    random = np.random.default_rng(seed)
    truth = {"size0": 2.0, "rate0": 1.5, "size1": 0.7, "rate1": 0.05}
    measured = random.normal(decays([truth])[0], 0.01)
    measured[random.random(measured.shape) < 0.15] += 5.0
    unknowns = {name: Unknown(1.0, 0.1, 10.0, entry=int(name[-1])) for name in truth}
    found = dict.fromkeys(truth, 1.0)
    for scale in (0.3, 0.02):
        found = descend(lambda each, s=scale: (decays(each) - measured) / s, found, unknowns, 20)
    assert (found["size0"], found["rate0"]) == pytest.approx((2.0, 1.5), rel=0.02)
    assert found["rate1"] == pytest.approx(0.1)


def test_unknowns_of_separate_entries_share_a_simulation():
    values, asked = {"size0": 2.0, "rate0": 1.5, "size1": 0.7, "rate1": 0.5}, []

    def counted(each):
        asked.append(len(each))
        return decays(each)

    apart = {name: Unknown(1.0, 0.1, 10.0) for name in values}
    shared = {name: dataclasses.replace(one, entry=int(name[-1])) for name, one in apart.items()}
    np.testing.assert_allclose(*(slopes(counted, values, one, 1) for one in (apart, shared)))
    assert asked == [5, 3]


def test_a_finger_that_moves_while_the_arm_rests_gets_a_window():
    seen = np.zeros((101, 8))
    seen[:61, :7] = np.sin(np.arange(61))[:, None]
    seen[80:, 7] = 0.001
    recordings = [Recording("", seen, np.zeros((100, 1)), seed=0)]
    chosen = liveliest(recordings, every_start(recordings, 4, 0, 4), 4, np.arange(8), 3)
    assert (0, 76) in chosen


def test_a_range_loses_the_part_that_is_ruled_out():
    stiffness = Term("servo_stiffness", "log_uniform", (), 0.5, 8.0)
    assert around(stiffness, Estimate(6.0, None, False, least=2.0), 0.15).support == (2, 8)
    speed = Term("gripper_speed", "log_uniform", (), 0.25, 1.0)
    assert around(speed, Estimate(1.0, (0.8, 1.0), False), 0.15).support == (0.8, 1)


@pytest.mark.parametrize(("late", "is_carried"), [(0, True), (2, True), (5, True), (2, False)])
def test_a_carried_things_delay_is_how_long_it_follows_the_hand(late, is_carried):
    layout = Layout([Field("tip_position", XYZ, "m"), Field("cup_position", XYZ, "m")])
    random, steps, recordings = np.random.default_rng(late), np.arange(100), []
    for _ in range(4):
        hand = 0.1 * np.sin(random.uniform(0.05, 0.15, 3) * steps[:, None])
        cup = hand[np.clip(steps - late, 45, None)] * (1 if is_carried else [-1, 0.3, 2])
        seen = np.hstack([hand, random.normal(cup, 0.0005)])
        recordings.append(Recording("", seen, np.zeros((99, 1))))
    term = Term("sensor_delay", "constant", ("cup_position",), value=0)
    sensor = sensor_delays.LateSensor(term, np.arange(3, 6), np.arange(3, 6), False)
    found = sensor_delays.by_carrying(sensor, recordings, 8, layout)
    assert (found and found.interval) == ((late, late) if is_carried else None)


@pytest.mark.parametrize(
    ("stroke", "limit", "gain", "share"),
    [(0.8, 0.3, 1.0, 0.3), (0.8, 9.0, 1.0, 1.0), (0.3, 9.0, 0.3, None), (0.05, 0.1, 1.0, None)],
)
def test_only_a_finger_that_levels_off_has_a_top_speed(stroke, limit, gain, share):
    task = experiment("so101").task
    finger, spec = task.rig().driven[-1], task.spec
    stated = finger.max_speed * spec.control_period_s
    targets = np.minimum(stated * np.arange(-5, 95).clip(0), stroke * (finger.high - finger.low))
    path = [0.0]
    for target in targets:
        path.append(path[-1] + min(gain * (target - path[-1]), limit * stated))
    seen, sent = np.zeros((101, spec.observation.size)), np.zeros((100, 6))
    seen[:, spec.observation.entries.index(f"joint_position.{finger.name}")] = path
    sent[:, -1] = targets
    found = measuring.gripper_speed(task, [Recording("", seen, sent)])
    assert (found and found.value) == (share and pytest.approx(share))


@pytest.mark.parametrize(("best", "most", "support"), [(3, 3, (0, 4)), (1, 1, None), (0, 2, None)])
def test_a_likely_delay_is_trained_for_even_if_none_is_not_ruled_out(best, most, support):
    sensor = sensor_delays.LateSensor(Term("sensor_delay", "constant", value=0), [], [], True)
    term = sensor_delays.written(sensor, Estimate(best, (0, most), False), is_declared=False)
    assert (term and term.support) == support


def test_smooth_motion_is_not_taken_for_noise():
    layout, random = Layout([Field("cup_position", XYZ, "m")]), np.random.default_rng(0)
    terms = {"noise": Term("sensor_noise", "uniform", ("cup_position",), 0.0, 0.01)}
    path = np.tile(0.05 * np.sin(0.1 * np.arange(200))[:, None], 3)
    for std in (0.002, 0.0):
        recordings = [Recording("", random.normal(path, std), path[1:]) for _ in range(4)]
        found = measuring.noise(terms, layout, recordings, 0.15)
        assert found["noise"].estimate.value == pytest.approx(std, rel=0.1) if std else not found


def test_a_hands_commands_become_the_targets_that_its_joints_were_sent():
    one = experiment("insert")
    env, controller = started(one, 2), Controller(one.base_controller_spec(), 2, None)
    seen, commands, targets = [env.observation], [], []
    for _ in range(40):
        commands.append(controller(env.observation).command)
        env.step(commands[-1])
        seen.append(env.observation)
        targets.append(env.memory[TARGETS].copy())
    both = zip(np.swapaxes(seen, 0, 1), np.swapaxes(commands, 0, 1), seeds(2).tolist(), strict=True)
    found = as_joint_targets(one, [Recording("", *parts) for parts in both])
    np.testing.assert_allclose([r.command for r in found], np.swapaxes(targets, 0, 1), atol=1e-7)


def test_recorded_targets_meet_no_limit():
    one = experiment("so101", {}).with_guards(speed_share=0.01, tracking_rad=0.01)
    moved = []
    for env in (one.simulate(1, "mujoco", 1), Replays(one, threads=1).simulate({}, 1)):
        env.reset(np.ones(1, dtype=bool), seeds(1))
        moved.append(
            env.step(env.spec.idle_action[None] + 0.5).sent[0, 0] - env.spec.idle_action[0]
        )
    assert moved[0] < 0.01 and moved[1] == pytest.approx(0.5)


@pytest.mark.parametrize("late", [0, 3])
def test_a_late_force_sensor_gets_a_term_that_nobody_declared(tmp_path, late):
    planted = {"late": constant("sensor_delay", late, ["wrist_force", "wrist_moment"])}
    logs = api.demos(
        env="insert", record="base", episodes=10, randomization=planted, out=tmp_path / "logs"
    )
    settings = {"fit": ["wrist_delay", "force_noise"], "windows": 8, "threads": 1}
    fit = api.identify(env="insert", logs=logs, out=tmp_path / "fit", **settings)
    terms = read_randomization(fit.path / "randomization.yaml")
    assert terms["hole_height"].support == (-0.001, 0.001)
    if late:
        assert fit.parameters["wrist_delay"].value == 3 and terms["wrist_delay"].support == (2, 4)
    else:
        assert "wrist_delay" not in terms


def test_a_worker_takes_half_of_the_trials_and_changes_no_result(monkeypatch):
    one = experiment("so101", {"gain": constant("gain", 1.0, "all")})
    env = started(one)
    commands = env.spec.idle_action + 0.02 * np.arange(8)[:, None]
    recordings = [Recording("", np.repeat(env.observation, 9, axis=0), commands, seed=0)]
    each, alone = [{"gain": gain} for gain in (0.5, 1.0, 1.5, 2.0)], Replays(one, threads=1)
    cut = one.randomization, recordings, [(0, 0), (0, 4)], 4
    expected = alone.windows(*cut).errors(each)

    here, play = [], Playback.play
    monkeypatch.setattr(Playback, "play", lambda self, rows: here.extend(rows) or play(self, rows))
    with Pool(1) as pool:
        shared = SharedTrials(alone, pool)
        shared.start()
        pool.wait_until_started()
        found = dataclasses.replace(alone, shared=shared).windows(*cut).errors(each)
    assert len(here) == 2 and np.array_equal(found, expected) and found.std(axis=0).any()
