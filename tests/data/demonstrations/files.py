"""Two tiny episodes, written in each format as its own tool lays it out."""

import json

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet

LENGTHS, RETURNS = (3, 2), (-6.0, 1.5)
SEEN = [np.arange(12.0).reshape(4, 3) / 16, np.arange(9.0).reshape(3, 3) / -16]
SENT = [np.array([[0.5], [-1.0], [2.0]]), np.array([[0.25], [0.75]])]
EARNED = [np.array([-1.0, -2.0, -3.0]), np.array([1.0, 0.5])]
BEFORE = [seen[:-1] for seen in SEEN]


def stable_baselines(folder, **changes):
    arrays = {"obs": BEFORE, "actions": SENT, "rewards": EARNED}
    arrays = {name: np.concatenate(parts) for name, parts in arrays.items()}
    arrays["episode_starts"] = np.array([1, 0, 0, 1, 0], dtype=bool)
    np.savez(folder / "expert.npz", **arrays | changes)
    return folder / "expert.npz"


def imitation(folder, infos=None):
    arrays = {"obs": SEEN, "acts": SENT, "rews": EARNED}
    arrays = {name: np.asfortranarray(np.concatenate(parts)) for name, parts in arrays.items()}
    np.savez_compressed(folder / "final.npz", **arrays, indices=[3], infos=np.array([infos or {}]))
    return folder / "final.npz"


def pytorchrl(folder, skip=0):
    for number, parts in enumerate(zip(BEFORE, SENT, EARNED, strict=True)):
        arrays = dict(zip(("Observation", "Action", "Reward"), parts, strict=True))
        np.savez(folder / f"human_demo_{9 + number}.npz", **arrays, FrameSkip=skip)
    return folder


def robomimic(folder, rate=20):
    with h5py.File(folder / "low_dim.hdf5", "w") as file:
        for number, seen, sent, earned in zip((9, 10), SEEN, SENT, EARNED, strict=True):
            demo = file.create_group(f"data/demo_{number}")
            demo["obs/state"], demo["next_obs/state"] = seen[:-1], seen[1:]
            demo["actions"], demo["rewards"], demo["dones"] = sent, earned, np.ones(len(sent))
            demo["obs/agentview_image"] = np.zeros((len(sent), 4, 4, 3), dtype=np.uint8)
        file["data"].attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": rate}})
    return folder / "low_dim.hdf5"


def lerobot(folder, version="v3.0", names=None):
    features = {
        "observation.state": {"dtype": "float32", "names": names},
        "observation.images.top": {"dtype": "video"},
        "action": {"dtype": "float32", "names": {"motors": ["torque"]}},
    }
    tables = [
        pyarrow.table(
            {
                "observation.state": list(seen),
                "action": list(sent),
                "episode_index": [n] * len(sent),
            }
        )
        for n, (seen, sent) in enumerate(zip(BEFORE, SENT, strict=True))
    ]
    (folder / "meta").mkdir(), (folder / "data/chunk-000").mkdir(parents=True)
    info = {"codebase_version": version, "fps": 20, "total_frames": 5, "features": features}
    (folder / "meta/info.json").write_text(json.dumps(info))
    stem = "file-" if version == "v3.0" else "episode_000"
    for number, table in enumerate([pyarrow.concat_tables(tables)] if stem == "file-" else tables):
        pyarrow.parquet.write_table(table, folder / f"data/chunk-000/{stem}{number:03}.parquet")
    return folder


def minari(folder, data_format="hdf5"):
    """Written by the library itself."""
    from gymnasium.spaces import Box, Dict
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    spaces = Dict({"state": Box(-9, 9, (3,), float)}), Box(-2, 2, (1,), float)
    storage = MinariStorage.new(folder / "data", *spaces, data_format=data_format)
    storage.update_episodes(
        EpisodeBuffer(
            observations={"state": seen},
            actions=sent,
            rewards=list(earned),
            terminations=[False] * (len(sent) - 1) + [len(sent) == 2],
            truncations=[False] * len(sent),
        )
        for seen, sent, earned in zip(SEEN, SENT, EARNED, strict=True)
    )
    return folder


WRITERS = {
    "stable_baselines": stable_baselines,
    "imitation": imitation,
    "pytorchrl": pytorchrl,
    "robomimic": robomimic,
    "lerobot_2": lambda folder: lerobot(folder, "v2.1"),
    "lerobot_3": lerobot,
    "minari": minari,
    "minari_arrow": lambda folder: minari(folder, "arrow"),
}
