import dataclasses

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from residual_rl.analysis.scoring import score
from residual_rl.core.controller import Controller
from residual_rl.core.symmetry import Mirror
from residual_rl.toolkit import ModelTask
from residual_rl_envs.door import Door
from residual_rl_envs.fetch import Reach
from residual_rl_envs.fetch.setups import mirror_plane_y
from residual_rl_envs.fetch.task import FetchTask
from residual_rl_envs.trifinger import TriFinger
from residual_rl_envs.walker import Walker
from residual_rl_envs.walker.spec import JOINTS as WALKER_JOINTS
from tests.support import TASKS, experiment, seeds, started

ELLIPTIC = int(mujoco.mjtCone.mjCONE_ELLIPTIC)
MIRRORED = [(name, options) for name, options in TASKS if experiment(name).task.spec.symmetry]


def twins(name, options):
    """Return two environments whose episodes start as images under the task's first symmetry."""
    one = experiment(name, {}, **options)
    if isinstance(one.task, Door):
        tasks = [dataclasses.replace(one.task, hinge=side) for side in ("left", "right")]
        return one, *(started(dataclasses.replace(one, task=task), 8) for task in tasks)
    env, twin = started(one, 8), started(one, 8)
    if isinstance(one.task, ModelTask):
        env.place(env.truth)
        twin.place(env.spec.symmetry[0].on(env.spec.observation)(env.truth))
        return one, env, twin
    {TriFinger: turn_the_cube, Walker: swap_the_legs}.get(type(one.task), flip_the_table)(twin)
    for each in (env, twin):
        each.step(np.tile(env.spec.idle_action, (8, 1)))
    return one, env, twin


def flip_the_table(env):
    plane = mirror_plane_y(env.task.arm)
    if env.joints:  # the arm begins a little to one side of its shoulder
        names, everyone = [joint.simulated for joint in env.joints.joints[:7]], np.arange(8)
        mirrored = env.engine.joint_position(names) * [-1, 1, -1, 1, -1, 1, -1]
        env.engine.set_joint_position(names, everyone, mirrored)
        env._restart_joints(everyone)
    env._memory["goal"][:, 1] = 2 * plane - env._memory["goal"][:, 1]
    if not isinstance(env.task, Reach):
        pose = env.engine.joint_position(["object"])
        pose[:, 1] = 2 * plane - pose[:, 1]
        env.engine.set_joint_position(["object"], np.arange(8), pose)


def turn_the_cube(env):
    turn, pose = Rotation.from_euler("z", -120, degrees=True), env.engine.joint_position(["cube"])
    turned = (turn * Rotation.from_quat(pose[:, 3:], scalar_first=True)).as_quat(scalar_first=True)
    env.engine.set_joint_position(
        ["cube"], np.arange(8), np.hstack([turn.apply(pose[:, :3]), turned])
    )
    env._memory["goal"][...] = turn.apply(env._memory["goal"])
    env._memory["goal_orientation"][...] = turn.as_matrix() @ env._memory["goal_orientation"]


def swap_the_legs(env):
    angles = np.roll(env.engine.joint_position(WALKER_JOINTS), 3, axis=1)
    env.engine.set_joint_position(WALKER_JOINTS, np.arange(8), angles)


def entries_that_break_the_mirror(name, options, mirror=None):
    one, env, twin = twins(name, options)
    spec, random = env.spec, np.random.default_rng(0)
    flip, flip_action = (
        (mirror or spec.symmetry[0]).on(s) for s in (spec.observation, spec.action)
    )
    _, nudged, _ = twins(name, options)
    controller, errors, chaos, states = Controller(one.base_controller_spec(), 8), [], [], []
    for _ in range(30):
        command = controller(env.observation).command
        command = spec.limit(command + 0.1 * random.standard_normal(command.shape))
        env.step(command)
        twin.step(flip_action(command))
        nudged.step(command + 1e-4 * random.standard_normal(command.shape))
        errors.append(np.abs(flip(env.truth) - twin.truth))
        chaos.append(np.abs(env.truth - nudged.truth))
        states.append(env.truth)
    # Contact amplifies rounding, so an error is judged against how much its entry moves, and
    # against what a nudge of a few micrometres does to it without any mirror.
    typical, floor = (np.median(np.mean(e, axis=0), axis=0) for e in (errors, chaos))
    allowed = 0.1 * np.median(np.std(states, axis=0), axis=0) + 2 * floor + 1e-5
    return [
        entry for entry, bad in zip(spec.observation.entries, typical > allowed, strict=True) if bad
    ]


@pytest.fixture
def round_friction(monkeypatch):
    """The discrete integrator's friction pyramids have a handedness, of a millimetre or so."""

    def give(name, options):
        task = experiment(name, {}, **options).task
        if isinstance(task, FetchTask) and task.has_servos:
            monkeypatch.setattr(task.scene("mujoco").model.opt, "cone", ELLIPTIC)

    return give


@pytest.mark.parametrize(("name", "options"), MIRRORED)
def test_stepping_commutes_with_flipping(name, options, round_friction):
    round_friction(name, options)
    assert entries_that_break_the_mirror(name, options) == []


def test_a_wrong_sign_in_a_mirror_is_noticed(round_friction):
    round_friction("push", {})
    (right,) = experiment().task.spec.symmetry
    wrong = Mirror((*right.negate, "object_velocity.x"), right.swap, right.about)
    assert entries_that_break_the_mirror("push", {}, wrong) == ["object_velocity.x"]


@pytest.mark.parametrize(("name", "options"), MIRRORED)
def test_repeating_a_symmetry_comes_back_to_the_start(name, options):
    env = experiment(name, **options).simulate(1, "mujoco", 1)
    for layout in (env.spec.observation, env.spec.action, env.parameter_layout):
        flip = env.spec.symmetry[0].on(layout)
        vectors = np.random.default_rng(0).standard_normal((5, layout.size))
        image = vectors
        for _ in range(len(env.spec.symmetry) + 1):
            image = flip(image)
        np.testing.assert_allclose(image, vectors, atol=1e-12)


@pytest.mark.parametrize(("name", "options"), MIRRORED)
def test_the_base_and_the_features_are_symmetric(name, options):
    one = experiment(name, **options)
    env, controller_spec = started(one, 8), one.controller_spec(history=3)
    mirror = env.spec.symmetry[-1]
    controller, twin = Controller(controller_spec, 8), Controller(controller_spec, 8)
    flip, flip_features = (
        mirror.on(env.spec.observation),
        controller_spec.features.map_under(mirror),
    )
    for _ in range(env.spec.episode_steps):
        decision, image = controller(env.observation), twin(flip(env.observation))
        np.testing.assert_allclose(flip_features(decision.features), image.features, atol=1e-5)
        env.step(decision.command)


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in ("reach", "push", "pick_and_place", "hook", "insert", "quadruped")]
    + [("door", {"handle": handle}) for handle in ("lever", "round", "pull")],
)
def test_the_base_solves_the_nominal_task(name, options):
    one = experiment(name, {}, **options)
    assert (
        score(
            one.simulate(64, "mujoco", 1), one.base_controller_spec(), None, seeds(64)
        ).success.mean()
        >= 0.95
    )


@pytest.mark.parametrize(("name", "options"), TASKS)
def test_shipped_parameters_lie_in_the_tuning_range_unless_faulty_on_purpose(name, options):
    one = experiment(name, **options)
    inside = all(
        t.low <= one.settings.base_params[k] <= t.high for k, t in one.base.tunables.items()
    )
    assert inside or "faulty on purpose" in one.settings.note


@pytest.mark.parametrize(("name", "options"), TASKS)
def test_doing_nothing_is_no_way_to_succeed(name, options):
    one = experiment(name, {}, **options)
    env = started(one, 8)
    running, succeeded = np.ones(8, dtype=bool), np.zeros(8, dtype=bool)
    rest = np.tile(env.spec.idle_action, (8, 1))
    while running.any():
        outcome = env.step(rest)
        succeeded |= running & outcome.ended & outcome.success
        running &= ~outcome.ended
    assert succeeded.sum() <= 2  # a few episodes start at their goal
