import random
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest

from residual_rl import UserError
from residual_rl.data.demonstrations.fitting import as_native, fitted
from residual_rl.data.demonstrations.sources import read_demonstrations
from residual_rl.data.formats.episode_logs import write_logs
from residual_rl.data.formats.minari import write_minari
from residual_rl.training.demo_recording import from_policy
from tests.data.demonstrations import files
from tests.data.demonstrations.files import WRITERS
from tests.support import ROOT, STORED, Trap, experiment, garbled

SAMPLES = ROOT.parent / "shared" / "samples"
PENDULUM = experiment("gym", id="Pendulum-v1")


def read(path):
    return list(read_demonstrations(path, print))


def is_the_two_episodes(episodes, rewarded):
    assert [episode.returned for episode in episodes] == list(
        files.RETURNS if rewarded else [None] * 2
    )
    for episode, seen, sent in zip(episodes, files.SEEN, files.SENT, strict=True):
        (observed,) = episode.observation.values()
        np.testing.assert_array_equal(observed[: len(sent)], seen[:-1])
        np.testing.assert_array_equal(episode.action, sent)


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_is_read_and_survives_conversion(tmp_path, kind):
    source, logs, minari = (tmp_path / name for name in ("source", "logs", "minari"))
    source.mkdir(), logs.mkdir(), minari.mkdir()
    episodes = read(WRITERS[kind](source))
    write_logs(logs, episodes, None, {})
    write_minari(minari, read(logs), None)
    for copy in (episodes, read(logs), read(minari)):
        is_the_two_episodes(copy, "lerobot" not in kind)
        assert [episode.terminated for episode in copy] == [False, "minari" in kind]
        assert fitted(copy[0], PENDULUM.task, 1).observation["observation"][1, 0] == 3 / 16
    assert episodes[0].has_final == (kind in ("imitation", "robomimic") or "minari" in kind)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_each_of_minaris_formats_keeps_success(tmp_path, data_format):
    from gymnasium.spaces import Box
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    space = Box(-1, 1, (1,), float)
    storage = MinariStorage.new(tmp_path / "data", space, space, data_format=data_format)
    steps = {"observations": np.zeros((3, 1)), "actions": np.zeros((2, 1)), "rewards": [0.0, 1.0]}
    steps |= {"terminations": [False, False], "truncations": [False, True]}
    infos = [
        {"success": [False, False, True], "other": np.zeros((3, 2))},
        {"is_success": np.array([0.0, 1.0, 0.0])},
        {"other": [1, 2, 3]},
        {},
    ]
    storage.update_episodes(EpisodeBuffer(**steps, infos=one) for one in infos)
    storage.update_episode_metadata([{"success": True}], [3])
    assert [episode.success for episode in read(tmp_path)] == [True, False, None, True]


@pytest.mark.parametrize(
    ("name", "count", "steps", "mean"),
    [
        ("stable_baselines_pendulum", 100, 20_000, -149.87),
        ("imitation_pendulum", 56, 11_200, -189.40),
        ("pytorchrl_atari", 1, 181, 0.0),
    ],
)
def test_files_from_the_tools_themselves(name, count, steps, mean):
    if not SAMPLES.is_dir():
        pytest.skip("needs the other tools' sample files")
    episodes = read(SAMPLES / f"{name}.npz")
    assert (len(episodes), sum(episode.steps for episode in episodes)) == (count, steps)
    assert np.mean([episode.returned for episode in episodes]) == pytest.approx(mean, abs=0.005)


@pytest.mark.parametrize(
    "task", [experiment("push"), experiment("gym", id="CartPole-v1"), experiment("door")]
)
def test_minari_itself_opens_what_we_write(tmp_path, task):
    import minari

    env = task.simulate(2, task.task.engines[0], 1)
    episodes = list(from_policy(env, task.base_controller_spec(), None, 2, False, 0))
    write_minari(tmp_path, (as_native(one, task.spec) for one in episodes), task.spec)
    theirs = minari.MinariDataset(tmp_path / "data")
    assert theirs.total_steps == sum(one.steps for one in episodes)
    for their, again, ours in zip(theirs, read(tmp_path), episodes, strict=True):
        assert their.actions[0] in theirs.action_space or task.spec.codec is None
        np.testing.assert_array_equal(their.rewards, ours.reward)
        back, seen = fitted(again, task.task, 1), ours.observation["observation"]
        np.testing.assert_allclose(back.observation["observation"][:, :-2], seen[:, :-2], atol=1e-6)
    if task.settings.name == "push":
        assert their.observations["desired_goal"].shape == (51, 3)


@pytest.mark.parametrize(
    ("write", "task", "message"),
    [
        (lambda f: files.pytorchrl(f, 4), PENDULUM, "frame skip of 4, and this task's is 1"),
        (lambda f: files.robomimic(f, 10), PENDULUM, r"period of 0.1 s, and this task's is 0.05 s"),
        (
            files.imitation,
            experiment("push"),
            r"observation \[3\], and this task .*observation \[25\]",
        ),
        (files.imitation, experiment("gym", id="CartPole-v1"), r"\[3\], and this task .* \[4\]"),
        (lambda f: files.lerobot(f, names=list("abc")), experiment("door"), r"3 obs.* \(a, b, c\)"),
    ],
)
def test_a_mismatch_is_refused_with_both_values(tmp_path, write, task, message):
    with pytest.raises(UserError, match=message):
        fitted(read(write(tmp_path))[0], task.task, 1)


def test_a_frame_skip_that_matches_keeps_every_reward(tmp_path):
    own = fitted(read(files.pytorchrl(tmp_path, 2))[0], PENDULUM.task, 2)
    assert (2 * PENDULUM.task.reward_of(own.observation["observation"][1:])).tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": np.array([0, 0, 0, 0, np.nan])}, "episode 2: its reward is NaN .* step 1"),
        ({"obs": np.zeros((4, 3))}, "'obs' .* shorter"),
        ({"obs": np.zeros((9, 3))}, "'obs' .* longer"),
        ({"obs": np.array([{}] * 5)}, "pickles or text"),
    ],
)
def test_a_bad_array_is_named(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        read(files.stable_baselines(tmp_path, **changes))


def test_a_pickled_field_is_skipped(tmp_path):
    assert read(files.imitation(tmp_path, Trap(tmp_path / "ran")))[0].skipped == ("infos",)
    assert not (tmp_path / "ran").exists()


def data_file(source):
    kinds = (".npz", ".hdf5", ".parquet", ".arrow")
    return source if source.is_file() else max(p for p in source.rglob("*") if p.suffix in kinds)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_is_cut_short_or_a_pointer_or_garbled(tmp_path, kind):
    file = data_file(source := WRITERS[kind](tmp_path))
    whole = file.read_bytes()
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
    for content, message in ((whole[:-40], "cut short"), (b"", "cut short"), (pointer, "lfs pull")):
        file.write_bytes(content)
        with pytest.raises(UserError, match=message):
            read(source)
    draws = random.Random(0)
    for _ in range(40):
        file.write_bytes(garbled(whole, draws))
        try:
            assert all(np.isfinite(episode.action).all() for episode in read(source))
        except UserError as error:
            assert tmp_path.name in str(error)


def test_a_data_set_with_a_file_missing_is_refused(tmp_path):
    data_file(files.lerobot(tmp_path, "v2.1")).unlink()
    with pytest.raises(UserError, match="3 of the 5 frames"):
        read(tmp_path)


def test_what_expands_too_far_or_lies_elsewhere_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("obs.npy", bytes(101_000_000))
    with pytest.raises(UserError, match="past the limit of 200 times"):
        read(tmp_path / "a.npz")
    for change, message in (
        (lambda demo: demo.create_dataset("actions", (10**6, 10**4), "f"), "limit is 50,000,000"),
        (lambda demo: demo.update(actions=h5py.ExternalLink("other.h5", "/")), "links elsewhere"),
    ):
        with h5py.File(path := files.robomimic(tmp_path), "a") as file:
            del file["data/demo_9/actions"]
            change(file["data/demo_9"])
        with pytest.raises(UserError, match=message):
            read(path)


def test_a_large_file_is_streamed(tmp_path):
    rows = 200_000
    arrays = {"obs": np.zeros((rows, 25)), "actions": np.zeros(rows), "rewards": np.zeros(rows)}
    path = files.stable_baselines(tmp_path, **arrays, episode_starts=np.arange(rows) % 1000 == 0)
    tracemalloc.start()
    count = sum(1 for _ in read_demonstrations(path, print))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 200 and peak < path.stat().st_size / 10


def test_a_rollouts_held_commands_serve_a_repeated_action_even_after_conversion():
    (log,) = read(STORED / "v1" / "reach.jsonl")
    task = experiment("reach").task
    with pytest.raises(UserError, match=r"period of 0.04 s, and this task's is 0.08 s"):
        fitted(log, task, 2)
    log.action[...] = log.action[np.arange(log.steps) // 2 * 2]
    assert fitted(fitted(log, task, 2), task, 2).steps == log.steps
