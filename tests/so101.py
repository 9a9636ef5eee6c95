"""An SO-101's calibration, its recordings in LeRobot's format, and its stand-in."""

import contextlib
import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from residual_rl.config.experiment import open_bundle
from residual_rl.deploy.robots import feetech
from residual_rl.deploy.stand_ins.faults import Quirks
from residual_rl.deploy.stand_ins.feetech import FeetechServer
from residual_rl.deploy.stand_ins.plant import Plant
from tests.deploy.bench import served
from tests.support import stand_in_settings, started

JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
RANGES = [(745, 3294), (812, 3115), (903, 3108), (861, 3147), (0, 4095), (2031, 3515)]
CALIBRATION = {
    name: {
        "id": n + 1,
        "drive_mode": 0,
        "homing_offset": offset,
        "range_min": low,
        "range_max": high,
    }
    for n, (name, offset, (low, high)) in enumerate(
        zip(JOINTS, (-1470, 980, -35, 1633, 12, -1201), RANGES, strict=True)
    )
}
TICK, CLOSED = 2 * np.pi / 4096, -0.1745
LEROBOT = os.environ.get("RESIDUAL_RL_LEROBOT_PYTHON")
needs_lerobot = pytest.mark.skipif(not LEROBOT, reason="see tools/test_with_lerobot")


def write_calibration(path, **changes):
    motors = {name: motor | changes.get(name, {}) for name, motor in CALIBRATION.items()}
    Path(path).write_text(json.dumps(motors))
    return path


def in_lerobot_units(angles, unit):
    """By LeRobot's own formulas, from whole ticks."""
    low, high = np.transpose(RANGES)
    ticks = np.round((low + high) / 2 + angles / TICK)
    ticks[..., 5] = np.round(low[5] + (angles[..., 5] - CLOSED) / TICK)
    values = (ticks - (low + high) / 2) * 360 / 4095
    if unit == "percent":
        values = (ticks - low) / (high - low) * 200 - 100
    values[..., 5] = (ticks[..., 5] - low[5]) / (high[5] - low[5]) * 100
    return values


def waved(one, episodes=3, steps=90):
    """Return the (episodes, steps, joints) positions and commands of smooth, random motion."""
    env, random = started(one, episodes), np.random.default_rng(0)
    size, seconds = (
        env.spec.action.size,
        np.arange(steps)[:, None, None] * env.spec.control_period_s,
    )
    sizes, rates = (
        random.uniform(*ends, (2, 1, episodes, size)) for ends in ((0.05, 0.18), (1, 7))
    )
    commands = env.spec.idle_action + (sizes * np.sin(rates * seconds)).sum(axis=0)
    positions = []
    for command in commands:
        positions.append(env.observation[:, env.spec.observation["joint_position"]])
        env.running[...] = True
        env.step(command)
    return np.swapaxes(positions, 0, 1), commands.swapaxes(0, 1)


def write_recording(folder, positions, commands, unit="degrees"):
    motors = {"dtype": "float32", "shape": [6], "names": [f"{name}.pos" for name in JOINTS]}
    features = {"action": motors, "observation.state": motors}
    features |= {"timestamp": {"dtype": "float32"}, "episode_index": {"dtype": "int64"}}
    (folder / "meta").mkdir(parents=True)
    (folder / "meta/info.json").write_text(json.dumps({"fps": 30, "features": features}))
    (folder / "data/chunk-000").mkdir(parents=True)
    episodes, steps, _ = positions.shape
    table = {
        name: list(in_lerobot_units(angles, unit).reshape(-1, 6).astype(np.float32))
        for name, angles in (("observation.state", positions), ("action", commands))
    }
    table["timestamp"] = np.tile(np.arange(steps, dtype=np.float32) / 30, episodes)
    table["episode_index"] = np.repeat(np.arange(episodes), steps)
    parquet.write_table(pa.table(table), folder / "data/chunk-000/file-000.parquet")
    return folder


@contextlib.contextmanager
def serving(bundle, folder, stuck_at=None, **quirks):
    """Run the stand-in in a thread. Yield the driver's settings, and the server."""
    opened, experiment = open_bundle(bundle)
    calibration = str(write_calibration(folder / "arm.json"))
    robot = {"name": "feetech", "port": str(folder / "bus"), "calibration": calibration}
    plant = Plant(experiment, opened.manifest.rig, "mujoco")
    quirks = stand_in_settings(Quirks, "quirks", **quirks)
    server = FeetechServer(plant, feetech.Settings(**robot, baud=10**6), quirks)
    if stuck_at is not None:
        plant.position[0] = stuck_at
        plant.block(["shoulder_pan"])
    with served(server):
        yield robot, server
