"""Controllers and networks from elsewhere, as the base."""

import shutil

import gymnasium
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import residual_rl
from residual_rl import UserError
from residual_rl.analysis.scoring import score
from residual_rl.config import project
from residual_rl.config.run import Run
from residual_rl.core.controller import Controller
from residual_rl.training.trainer import Training
from tests.deploy.bench import random_bundle
from tests.support import QUICK, TINY_SEARCH, command, experiment, run_config, seeds, started

CONTROLLERS = """
total = 0.0

def function(observation, gain=0.5):
    global total
    total += observation[2]
    return [-gain * total]

class Class:
    def __init__(self, limit, gain=0.5, window=3):
        self.gain = gain
    def reset(self):
        self.total = 0.0
    def step(self, observation):
        self.total += observation[2]
        return -self.gain * self.total

def short(observation):
    return [1, 2]

def broken(observation):
    return observation[7]
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(CONTROLLERS)
    monkeypatch.setenv(project.VARIABLE, str(tmp_path))
    return tmp_path


def pendulum(**options):
    return experiment("gym", {}, id="Pendulum-v1", episode_steps=12, **options)


@pytest.mark.parametrize(
    "options",
    [{"base": "mine.py:function"}, {"base": "mine.py:Class.step", "base_options": {"limit": 1}}],
)
def test_each_simulation_and_episode_has_its_own_state_and_advances_once(mine, options):
    one = pendulum(**options)
    assert {k: (t.default, t.low, t.high) for k, t in one.base.tunables.items()} == {
        "gain": (0.5, 0.125, 2.0)
    }
    controller, totals = Controller(one.base_controller_spec(), 3), np.zeros(3)
    for step, seen in enumerate(np.random.default_rng(0).uniform(-0.3, 0.3, (10, 3, 7))):
        if step == 4:
            controller.reset(np.array([False, True, False]))
            totals[1] = 0
        if step == 7:  # as when a run resumes
            state, controller = controller.state(), Controller(one.base_controller_spec(), 3)
            controller.load_state(state)
        controller.preview(seen + 0.1 * (step % 2))
        totals += seen[:, 2]
        np.testing.assert_allclose(controller(seen).command[:, 0], -0.5 * totals, atol=1e-6)


def test_a_run_on_a_wrapped_controller_and_a_foreign_environment_resumes_exactly(mine):
    options = {"id": "Pendulum-v1", "episode_steps": 13, "base": "mine.py:function"}
    mass = {
        "parameter": "attribute",
        "target": "m",
        "distribution": "uniform",
        "low": 0.5,
        "high": 2,
    }
    config = run_config(
        "td3", "gym", {"updates_per_step": 0.05}, options, steps=320, randomization={"mass": mass}
    )
    whole, stopped = (Training(Run(mine / name, config)) for name in ("whole", "stopped"))
    for training in (whole, stopped):
        training.run.path.mkdir()
    whole.finish()
    iterate = stopped._iterate
    stopped._iterate = lambda most: iterate(most) if most > 160 else 1 / 0
    with pytest.raises(ZeroDivisionError):
        stopped.finish()
    resumed = Training(Run.open(stopped.run.path))
    resumed.restore()
    resumed.finish()
    for name, weights in whole.run.checkpoint("latest")["actor"].items():
        np.testing.assert_array_equal(resumed.run.checkpoint("latest")["actor"][name], weights)


@pytest.mark.parametrize(
    ("base", "cause"),
    [
        ("mine.py:Class", "name the method of Class .* It has: reset, step"),
        ("mine.py:Class.step", "missing a required argument: 'limit'"),
        ("mine.py:functoin", "Did you mean 'function'"),
        ("mine.py:short", r"must return 1 numbers \(action.0\), but returned \[1, 2\]"),
        ("../mine.py:function", "in another folder.* Run this in ../, .* give mine.py:function"),
        ("os:system", "not a BasePolicy"),
        ("gone.onnx", "not an ONNX file or a bundle"),
    ],
)
def test_a_base_that_does_not_fit_is_refused(mine, base, cause):
    with pytest.raises(UserError, match=cause):
        Controller(pendulum(base=base).base_controller_spec(), 1)(np.zeros((1, 7)))


def test_a_stored_run_never_runs_code_that_the_user_has_not_chosen(tmp_path):
    (tmp_path / "mine.py").write_text("open('ran', 'w').close()" + CONTROLLERS)
    task = ["+env=gym", "env.id=Pendulum-v1", "env.episode_steps=5"]
    done = command("train", *task, "env.base=mine.py:function", "steps=0", "out=run", cwd=tmp_path)
    assert "Next: RESIDUAL_RL_PROJECT=. python -m" in done.stdout, done.stderr
    (tmp_path / "ran").unlink()
    done = command("evaluate", "run=run", cwd=tmp_path)
    assert done.returncode == 2 and "if you trust it" in done.stderr
    assert not (tmp_path / "ran").exists()
    with pytest.raises(UserError, match="if you trust it"):
        experiment("gym", {}, id="this:Pendulum-v1")

    done = command("check", *task, "env.base=mine.py:broken", cwd=tmp_path)
    assert done.stderr.startswith("error: your code failed in mine.py, line 22: IndexError")


def linear_onnx(path, weights, batch):
    rows, columns = weights.shape
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["obs", "w"], ["act"])],
        "policy",
        [helper.make_tensor_value_info("obs", TensorProto.FLOAT, [batch, rows])],
        [helper.make_tensor_value_info("act", TensorProto.FLOAT, [batch, columns])],
        [numpy_helper.from_array(weights.astype(np.float32), "w")],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return str(path)


@pytest.mark.parametrize("batch", [1, "any"])
def test_an_onnx_base_is_rescaled_on_request(tmp_path, batch):
    file = linear_onnx(tmp_path / "p.onnx", np.array([[0.1], [0.2], [0.3]]), batch)
    seen = np.pad([[1.0, 1, 1], [1, 0, 0]], ((0, 0), (0, 4)))
    for rescale, expected in ((False, [0.6, 0.1]), (True, [1.2, 0.2])):
        one = pendulum(base=file, rescale_actions=rescale, bounds={"action": 0.25})
        decision = Controller(one.base_controller_spec(), 2)(seen)
        np.testing.assert_allclose(decision.command[:, 0], expected, rtol=1e-6)
        assert one.controller_spec(0).scale == [0.5 if rescale else 0.25]
    with pytest.raises(UserError, match=r"takes obs .*3\], but this task gives observation \[4\]"):
        experiment("gym", {}, id="CartPole-v1", base=file)


def test_a_bundle_as_the_base_travels_with_the_run_and_its_bundle(tmp_path):
    inner = random_bundle(tmp_path, "reach", {"episode_steps": 20})
    words = [
        "+env=reach",
        "env.episode_steps=20",
        f"env.base={inner}",
        "steps=0",
        *QUICK,
        "out=second",
    ]
    assert (done := command("train", *words, cwd=tmp_path)).returncode == 0, done.stderr
    done = command("export", "run=second", "episodes=4", "out=outer", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    expected = residual_rl.load(inner)
    shutil.rmtree(inner)
    shutil.rmtree(tmp_path / "second")
    outer, env = residual_rl.load(tmp_path / "outer"), started(experiment("reach"))
    for _ in range(5):  # the untrained residual is zero
        np.testing.assert_allclose(sent := outer(env.observation), expected(env.observation))
        env.step(sent)


def test_a_discrete_controller_balances_the_pole_and_its_policy_drives_the_real_thing(mine):
    (mine / "pole.py").write_text("def lean(o):\n    return int(o[2] + 0.5 * o[3] > 0)\n")
    one = experiment("gym", {}, id="CartPole-v1", episode_steps=100, base="pole.py:lean")
    scores = score(one.simulate(4, "gymnasium", 1), one.base_controller_spec(), None, seeds(4))
    assert scores.returns.tolist() == [100] * 4
    env, policy = gymnasium.make("CartPole-v1"), residual_rl.Policy(one.controller_spec(2), None)
    observation, _ = env.reset(seed=0)
    for _ in range(100):
        observation, _, terminated, *_ = env.step(policy(observation))
        assert not terminated


def test_a_report_that_judges_by_return_shows_it_once(tmp_path):
    task = ["+env=gym", "env.id=Pendulum-v1", "env.episode_steps=5", "env.base=mine.py:function"]
    small = ["episodes=2", "video.episodes=0", *TINY_SEARCH]
    (tmp_path / "mine.py").write_text(CONTROLLERS)
    done = command("compare", *task, *small, "out=verdict", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "verdict" / "report.html").read_text()
    header, row = page.split('id="scores"')[1].split("</tr>")[:2]
    assert header.lower().count("return") == 1 and header.count("<th") == row.count("<td")
