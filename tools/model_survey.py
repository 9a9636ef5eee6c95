"""Makes a project of every URDF under some folders, checks it, and compares a second reader.

    python tools/model_survey.py FOLDER... [--only TEXT...] [--episodes N] > survey.jsonl

The second reader is Pinocchio (`pip install pin`), or PyBullet for a file that Pinocchio refuses.
A line of JSON is printed for each file, and a count at the end.
"""

import argparse
import contextlib
import importlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from residual_rl import UserError, api
from residual_rl.models import joints

# model.xml keeps six digits.
_MASS_SHARE = 1e-4
_LIMIT_ERROR = 2e-4
_TOOL_ERROR_M = 1e-4
_GRAM_KG = 1e-3


@dataclass(frozen=True)
class Reading:
    """place: from joint positions, a link and a point in it, to that point in the root's frame."""

    reader: str
    mass_kg: float
    limits: dict[str, tuple[float, float]]
    place: Callable[[dict[str, float], str, np.ndarray], np.ndarray]


def _pinocchio(path: Path) -> Reading:
    import pinocchio

    model = pinocchio.buildModelFromUrdf(str(path))
    parts = dict(zip(model.names[1:], model.joints[1:], strict=True))

    def place(positions: dict[str, float], link: str, point: np.ndarray) -> np.ndarray:
        q = pinocchio.neutral(model)
        data = model.createData()
        for name in positions.keys() & parts.keys():
            at = parts[name].idx_q
            value = positions[name]
            q[at : at + parts[name].nq] = (
                value if parts[name].nq == 1 else (np.cos(value), np.sin(value))
            )
        pinocchio.framesForwardKinematics(model, data, q)
        return data.oMf[model.getFrameId(link, pinocchio.BODY)].act(point)

    limits = {
        name: (model.lowerPositionLimit[part.idx_q], model.upperPositionLimit[part.idx_q])
        if part.nq == 1
        else (0.0, 0.0)
        for name, part in parts.items()
        if part.nv == 1
    }
    return Reading("Pinocchio", sum(one.mass for one in model.inertias), limits, place)


def _pybullet(path: Path) -> Reading:
    pybullet = importlib.import_module("pybullet")

    if not pybullet.isConnected():
        pybullet.connect(pybullet.DIRECT)
    pybullet.resetSimulation()
    body = pybullet.loadURDF(str(path), flags=pybullet.URDF_IGNORE_VISUAL_SHAPES)
    infos = [pybullet.getJointInfo(body, index) for index in range(pybullet.getNumJoints(body))]
    links = [pybullet.getBodyInfo(body)[0].decode(), *(info[12].decode() for info in infos)]
    single = {info[1].decode(): info for info in infos if info[2] < pybullet.JOINT_SPHERICAL}

    def place(positions: dict[str, float], link: str, point: np.ndarray) -> np.ndarray:
        for name in positions.keys() & single.keys():
            pybullet.resetJointState(body, single[name][0], positions[name])
        if link == links[0]:
            return point
        frame = pybullet.getLinkState(body, links.index(link) - 1, 0, 1)[4:6]
        return np.array(pybullet.multiplyTransforms(*frame, point, (0, 0, 0, 1))[0])

    # PyBullet gives a kilogram to a link that states no mass.
    stated = ElementTree.fromstring(path.read_text().strip(" \n\0")).findall("link[inertial]")
    mass = sum(
        pybullet.getDynamicsInfo(body, links.index(one.get("name")) - 1)[0] for one in stated
    )
    return Reading("PyBullet", mass, {name: info[8:10] for name, info in single.items()}, place)


def _differences(model: mujoco.MjModel, theirs: Reading) -> dict[str, Any]:
    """Compare the total mass, the stated limits, and the tip and every link in three poses."""
    bodies = [model.body(index) for index in range(1, model.nbody)]
    grams = _GRAM_KG * sum(one.mass[0] == _GRAM_KG for one in bodies)
    extra_kg = model.body_mass.sum() - theirs.mass_kg
    limit_errors = [0.0]
    for name, (low, high) in theirs.limits.items():
        if 0 < high - low < 200:
            limit_errors += np.abs(model.joint(name).range - (low, high)).tolist()
        elif not low == high != 0 and model.joint(name).limited[0]:
            limit_errors.append(np.inf)
    data = mujoco.MjData(model)
    draws = np.random.default_rng(0)
    tool_error = 0.0
    tip = model.site(joints.TIP)
    points = [(tip.bodyid[0], tip.pos), *((one.id, np.full(3, 0.1)) for one in bodies)]
    for _ in range(3):
        positions = {
            n: draws.uniform(*joints.travel(model, model.joint(n).id)) for n in theirs.limits
        }
        for name, value in positions.items():
            data.joint(name).qpos = value
        mujoco.mj_kinematics(model, data)
        # A robot may have been turned upright, so its first link is the common frame.
        first = bodies[0]
        turn = np.array([theirs.place(positions, first.name, axis) for axis in np.eye(3)])
        origin = theirs.place(positions, first.name, np.zeros(3))
        for body, point in points:
            ours = data.xpos[body] + data.xmat[body].reshape(3, 3) @ point
            ours = origin + (ours - data.xpos[1]) @ data.xmat[1].reshape(3, 3) @ (turn - origin)
            other = theirs.place(positions, model.body(body).name, np.array(point))
            tool_error = max(tool_error, float(np.linalg.norm(ours - other)))
    slack_kg = _MASS_SHARE * theirs.mass_kg
    return {
        "reader": theirs.reader,
        "extra_kg": float(extra_kg),
        "limit_error": max(limit_errors),
        "tool_error_m": tool_error,
        "agrees": bool(
            -slack_kg <= extra_kg <= grams + slack_kg
            and max(limit_errors) < _LIMIT_ERROR
            and tool_error < _TOOL_ERROR_M
        ),
    }


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Both readers print from C."""
    kept = [os.dup(stream) for stream in (1, 2)]
    with Path(os.devnull).open("w") as nowhere:
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
        try:
            yield
        finally:
            for stream, copy in zip((1, 2), kept, strict=True):
                os.dup2(copy, stream)
                os.close(copy)


def survey(path: Path, episodes: int) -> dict[str, Any]:
    """Return what became of one file. With no `episodes`, its project is not checked."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            made = api.new(out=Path(folder, "robot"), model=path)
        except UserError as refusal:
            return {"passes": False, "refused": str(refusal).replace(str(path), path.name)}
        found: dict[str, Any] = {"repairs": made.repairs}
        model = mujoco.MjModel.from_xml_path(str(made.path / "model.xml"))
        with _quiet():
            for read in (_pinocchio, _pybullet):
                try:
                    theirs = read(path)
                except Exception:  # neither has an error class of its own
                    continue
                found |= _differences(model, theirs)
                break
        if episodes:
            task = {"env": "robot", "project": made.path, "threads": 1}
            checked = api.check(**task, episodes=episodes)
            if "base" in [one["topic"] for one in checked.findings if one["status"] == "fault"]:
                checked = api.check(**task)  # a few episodes may all end alike
            found["said"] = [one["message"] for one in checked.findings if one["status"] == "fault"]
            found |= {"passes": not checked.faults, "base": checked.findings[-1]["message"]}
        return found


def main() -> None:
    """Survey the folders on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the paths to survey")
    parser.add_argument("--episodes", type=int, default=200, help="of the base; 0 skips check")
    arguments = parser.parse_args()
    results = []
    for folder in arguments.folders:
        for path in sorted(folder.rglob("*.urdf")):
            if any(text in str(path) for text in arguments.only):
                began = time.process_time()
                try:
                    found = survey(path, arguments.episodes)
                except Exception as error:  # a survey goes on
                    found = {"passes": False, "crashed": repr(error)}
                found["cpu_s"] = round(time.process_time() - began, 1)
                results.append({"file": str(path.relative_to(folder)), **found})
                print(json.dumps(results[-1]), flush=True)
    counts = {
        key: sum(bool(r.get(key)) for r in results) for key in ("passes", "agrees", "refused")
    }
    print(f"Of {len(results)} files: {counts}", file=sys.stderr)


if __name__ == "__main__":
    main()
