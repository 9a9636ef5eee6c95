import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import residual_rl
from residual_rl import UserError
from residual_rl.config.base_params import apply_base_params
from residual_rl.storage.checkpoint import load_checkpoint, save_checkpoint
from residual_rl.storage.files import replacing
from residual_rl.storage.outputs import holding
from tests.support import Trap, experiment

CLEAN = "format_version: 1\nbase: fetch:PushBase\nparams:\n  push_gain: 5\n  standoff: 0.08\n"


def parameters(folder, content):
    path = folder / "params.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return apply_base_params(experiment(), str(path)).settings.base_params


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("# Réglage\n\n" + CLEAN + "\n\n").encode("cp1252"),
        CLEAN.replace("  ", "\t").replace(": ", ":\xa0"),
        CLEAN.replace(": 1", ': "1"').replace("0.08", "'0.08'"),
        "Push_Gain: 5\nSTANDOFF: 8e-2",
        '{"push_gain": 5, "standoff": 0.08}',
    ],
)
def test_a_parameter_file_reads_the_same_however_it_was_saved(tmp_path, content):
    assert parameters(tmp_path, content) == {
        **experiment().settings.base_params,
        "push_gain": 5,
        "standoff": 0.08,
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("push_gian: 5", "Did you mean 'push_gain'"),
        ("push_gain: 5\npush_gain: 6", "twice"),
        ("push_gain: .nan", "must be a number"),
        ("push_gain: 5,5", "must be a number"),
        ("push_gain: -5", "negative"),
        ("", "name: value"),
        ("push_gain: 5\n```", "line 2"),
        (CLEAN.replace("PushBase", "HookBase"), "fetch:HookBase"),
        (CLEAN.replace("version: 1", "version: 2"), "upgrade"),
        ("push_gain: !!python/object/apply:os.getcwd []", "cannot read"),
        ("a: &a [1]\nb: *a", "aliases"),
        pytest.param("a: " + "[" * 5000, "nested deeper", id="deep"),
        pytest.param("#" * 2_000_000, "larger than", id="large"),
    ],
)
def test_a_bad_parameter_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        parameters(tmp_path, content)


@given(st.integers(0, len(CLEAN)), st.text(":-[]{}!&*?|>'\"\n 0.e~a", max_size=6))
def test_a_garbled_parameter_file_is_read_or_refused(tmp_path_factory, place, junk):
    try:
        values = parameters(tmp_path_factory.getbasetemp(), CLEAN[:place] + junk + CLEAN[place:])
    except UserError as error:
        assert "params.yaml" in str(error)
    else:
        assert np.isfinite(list(values.values())).all()


@given(st.integers(0, 10_000), st.integers(1, 255))
def test_a_checkpoint_with_any_byte_changed_is_refused_or_still_whole(
    tmp_path_factory, place, flip
):
    path = tmp_path_factory.getbasetemp() / "changed.safetensors"
    save_checkpoint(path, {"steps": 3, "net": {"weights": np.arange(20.0)}})
    data = bytearray(path.read_bytes())
    data[place % len(data)] ^= flip
    path.write_bytes(data)
    try:
        state = load_checkpoint(path)
    except UserError as error:
        assert path.name in str(error)
    else:
        assert state["steps"] == 3 and state["net"]["weights"].tolist() == list(range(20))


def test_a_pickle_in_place_of_a_checkpoint_is_never_run(push_run, tmp_path):
    run = shutil.copytree(push_run, tmp_path / "run")
    (run / "checkpoints" / "best.safetensors").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with pytest.raises(UserError, match="damaged"):
        residual_rl.load(run)
    assert not (tmp_path / "ran").exists()


def test_a_stored_config_cannot_name_foreign_code(push_run, tmp_path):
    config = shutil.copytree(push_run, tmp_path / "run") / "config.yaml"
    config.write_text(config.read_text().replace("fetch:PushBase", "subprocess:Popen"))
    with pytest.raises(UserError, match="not a BasePolicy"):
        residual_rl.load(config.parent)


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="disk full"), replacing(path) as partial:
        partial.write_text("ne")
        raise OSError("disk full")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_two_commands_cannot_share_a_folder(tmp_path):
    with holding(tmp_path), pytest.raises(UserError, match="another command"), holding(tmp_path):
        pass


def test_a_stored_config_cannot_ask_for_a_network_that_fills_the_memory(push_run, tmp_path):
    config = shutil.copytree(push_run, tmp_path / "run") / "config.yaml"
    config.write_text(config.read_text().replace("hidden:\n  - 16", "hidden:" + "\n  - 8192" * 9))
    with pytest.raises(UserError, match="20,000,000 weights"):
        residual_rl.load(config.parent)
