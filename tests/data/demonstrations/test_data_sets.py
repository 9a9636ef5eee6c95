"""Sound data sets that are laid out in their own way, and what is said of the others."""

import json
import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from pyarrow import parquet

from residual_rl import UserError, api
from residual_rl.data.demonstrations.fitting import _action
from residual_rl.data.demonstrations.sources import read_demonstrations
from tests.support import INPUTS

DEMOS = INPUTS / "demos"


def steps(path):
    return [one.steps for one in read_demonstrations(path, print)]


def renamed(folder, **names):
    folder = shutil.copytree(DEMOS / "state_actions", folder / "set")
    info = json.loads((folder / "meta/info.json").read_text())
    info["features"] = {names.get(key, key): one for key, one in info["features"].items()}
    (folder / "meta/info.json").write_text(json.dumps(info))
    for file in folder.rglob("*.parquet"):
        table = parquet.read_table(file)
        parquet.write_table(
            table.rename_columns([names.get(n, n) for n in table.column_names]), file
        )
    return folder


def test_features_called_state_and_actions():
    found = api.demos(inspect=DEMOS / "state_actions")
    assert (found.episodes, found.steps) == (2, 45)
    assert (found.observation_shapes, found.action_shape) == ({"state": [3]}, [3])


def test_an_action_in_several_features_has_parts(tmp_path):
    folder = renamed(tmp_path, actions="action.arm", timestamp="action.grip")
    assert api.demos(inspect=folder).action_shapes == {"arm": [3], "grip": []}


def test_unknown_features_are_named_with_the_way_to_map_them(tmp_path):
    with pytest.raises(UserError, match=r"features state, targets.*columns=") as refusal:
        steps(renamed(tmp_path, actions="targets"))
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("kind", [None, "logs", "minari"])
def test_actions_that_are_a_dictionary_keep_their_parts(tmp_path, kind):
    source = DEMOS / "dict_actions-v0"
    source = api.demos(convert=source, format=kind, out=tmp_path / "a").path if kind else source
    found = api.demos(inspect=source)
    assert (found.episodes, found.steps, found.mean_return) == (2, 24, 6.0)
    assert found.action_shapes == {"arm": [3], "grip": [1]}


def test_an_actions_parts_take_the_environments_order():
    space = spaces.Dict([("grip", spaces.Box(-9, 9, (1,))), ("arm", spaces.Box(-9, 9, (3,)))])
    codec = SimpleNamespace(
        native_action=lambda vector: spaces.unflatten(space, vector),
        action_vector=lambda native: spaces.flatten(space, native),
    )
    episode = next(read_demonstrations(DEMOS / "dict_actions-v0", print))
    ordered = _action(episode, SimpleNamespace(codec=codec, action_low=np.zeros(4)))
    np.testing.assert_allclose(ordered, episode.action[:, [3, 0, 1, 2]], rtol=1e-6)


def test_episodes_with_one_index_stay_apart():
    assert steps(DEMOS / "same_index") == [20, 25, 30]
    assert "repeats episode_index 1" in api.demos(inspect=DEMOS / "same_index").warnings[0]


@pytest.mark.parametrize("spelled", [bool, int, str])
def test_success_is_read_from_an_attribute(tmp_path, spelled):
    with h5py.File(path := shutil.copy(DEMOS / "success_attribute.hdf5", tmp_path), "a") as file:
        for demo in file["data"].values():
            demo.attrs["success"] = spelled(bool(demo.attrs["success"]))
    found = api.demos(inspect=path)
    assert (found.episodes, found.steps, found.success_rate) == (4, 50, 0.75)


def test_an_unclosed_recording_is_named_and_the_advice_works(tmp_path):
    folder = shutil.copytree(DEMOS / "no_footer", tmp_path / "set")
    cause = r"episode_000002.parquet .* not have been closed.* 2 episodes, of 45 steps, are whole"
    with pytest.raises(UserError, match=cause):
        steps(folder)
    (folder / "data/chunk-000/episode_000002.parquet").unlink()
    info = folder / "meta/info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"total_frames": 45}))
    assert steps(folder) == [20, 25]


def test_another_hdf5_layout_is_described(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["action"] = file["observations/qpos"] = np.zeros((5, 2))
    with pytest.raises(UserError, match=r"holds action, observations .* data/demo_N"):
        steps(tmp_path / "a.hdf5")
