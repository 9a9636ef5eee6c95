"""Frozen policies that return several actions at a time."""

import sys
import threading

import numpy as np
import onnx
import pytest

from residual_rl import UserError, api, load
from residual_rl.config.policy_process import VARIABLE
from residual_rl.config.project import Project
from residual_rl.core.controller import Controller
from tests.support import experiment

POLICY = """
import numpy as np

def plan(observation, rows=6):
    print("thinking")
    # The first joint's target says which observation this was, and the second's which row.
    seen = observation["joint_position"][..., :1, None]
    return seen * np.eye(6)[0] + 0.01 * np.arange(rows)[:, None] * np.eye(6)[1]

def broken(observation):
    import a_heavy_library
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "policy.py").write_text(POLICY)
    with Project(tmp_path).active():
        yield tmp_path


def played(one, count=2, steps=11):
    """Return, for each step, the step whose observation made the action, and the chunk's row."""
    controller = Controller(one.base_controller_spec(), count)
    seen = 0.01 * np.arange(steps)[:, None, None] * np.ones((count, one.spec.observation.size))
    commands = []
    for observation in seen:
        controller.preview(observation + 0.5)  # a learner's look ahead must leave no trace
        commands.append(controller(observation).command[-1])
    return np.round(100 * np.array(commands)[:, :2].T).tolist()


LATE = [[0, 0, 0, 0, 0, 0, 4, 4, 4, 4, 8], [0, 1, 2, 3, 4, 5, 2, 3, 4, 5, 2]]


@pytest.mark.parametrize(
    ("chunks", "count", "wanted"),
    [
        ({}, 2, [[0] * 6 + [6] * 5, [0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4]]),
        ({"steps": 4}, 2, [[0] * 4 + [4] * 4 + [8] * 3, [0, 1, 2, 3] * 2 + [0, 1, 2]]),
        ({"steps": 4, "latency_steps": 2}, 1, LATE),
        ({"steps": 4, "latency_steps": 2, "batched": True}, 2, LATE),
        ({"steps": 4, "latency_steps": 2, "process": True}, 1, LATE),
        (
            {"steps": 3, "latency_steps": 3},
            2,
            [[0] * 6 + [3] * 3 + [6] * 2, [0, 1, 2] + [3, 4, 5] * 2 + [3, 4]],
        ),
    ],
)
def test_which_row_of_which_chunk_plays(project, chunks, count, wanted):
    assert (
        played(experiment("so101", {}, base="policy.py:plan", base_chunks=chunks), count) == wanted
    )


def test_one_robots_loop_goes_on_while_the_policy_thinks():
    may_answer, calls = threading.Event(), []

    def slow(observation):
        calls.append(observation["joint_position"][0])
        assert len(calls) == 1 or may_answer.wait(60)
        return np.full((6, 6), calls[-1])

    with Project(None, {"slow": slow}).active():
        one = experiment(
            "so101", {}, base="objects.py:slow", base_chunks={"steps": 3, "latency_steps": 3}
        )
    base, size = one.base(one.spec, 1), one.spec.observation.size
    assert [base(np.full((1, size), step / 10))[0, 0] for step in range(6)] == [0] * 6
    may_answer.set()
    assert base(np.zeros((1, size)))[0, 0] == 0.3 and calls[:2] == [0, 0.3]


def test_an_onnx_policy_is_trained_on_and_travels_in_the_bundle(tmp_path):
    one, make = experiment("so101"), onnx.helper
    size, rows = one.spec.observation.size, np.tile(one.spec.idle_action, (5, 1))
    weights = {"w": np.zeros((size, 30)), "b": (rows + 0.01 * np.arange(5)[:, None]).ravel()}
    graph = make.make_graph(
        [make.make_node("Gemm", ["x", "w", "b"], ["y"])],
        "chunks",
        *([make.make_tensor_value_info(n, 1, ["batch", s])] for n, s in (("x", size), ("y", 30))),
        [onnx.numpy_helper.from_array(v.astype(np.float32), n) for n, v in weights.items()],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, file := tmp_path / "policy.onnx")
    env = {"name": "so101", "base": str(file), "base_chunks": {"steps": 4}, "episode_seconds": 0.4}
    few = {"times": 1, "episodes": 2, "final_episodes": 2}
    small = {"algo": {"envs": 4, "critic_warmup_steps": 0}, "normalization": "none", "threads": 1}
    run = api.train(
        env=env, steps=200, evaluation=few, out=tmp_path / "run", recipe="residual", **small
    )
    bundle = api.export(run=run, checkpoint=0, episodes=2, threads=1, out=tmp_path / "bundle")
    file.unlink()
    policy = load(bundle.path)
    firsts = [policy(np.zeros(size))[0] for _ in range(6)]
    assert firsts == pytest.approx([0, 0.01, 0.02, 0.03, 0, 0.01], abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_chunks": {"steps": 5, "latency_steps": 2}}, "at least 7 rows of 6 numbers"),
        ({"base_chunks": {"latency_steps": 2}}, "give env.base_chunks.steps"),
        ({"base": "so101:PathBase", "base_chunks": {"steps": 2}}, "is for FILE.py:NAME"),
        (
            {"base": "policy.py:broken", "base_chunks": {"steps": 2, "process": True}},
            f"No module named 'a_heavy_library'. It ran in {sys.executable}; {VARIABLE}",
        ),
        (
            {"base": "lerobot:Policy", "base_options": {"path": "../act", "calibration": "a"}},
            "must lie within the project",
        ),
    ],
)
def test_a_mistake_is_named(project, settings, message):
    with pytest.raises(UserError, match=message):
        played(experiment("so101", {}, **{"base": "policy.py:plan", **settings}))


def test_the_environment_names_the_interpreter(project, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(project / "absent"))
    with pytest.raises(UserError, match=f"cannot start .*absent.*{VARIABLE}"):
        played(
            experiment(
                "so101", {}, base="policy.py:plan", base_chunks={"steps": 2, "process": True}
            )
        )
