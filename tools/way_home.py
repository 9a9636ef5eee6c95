"""Send arms home from random parked poses, and have another model say whether they hit anything.

The arm has 80 ms of latency and lagging servos. The judge looks at where its joints really are at
each step, and shares no code with the supervisor's check. For the Fetch it is Gymnasium-Robotics'
own scene in MuJoCo. For the Panda and the iiwa it is PyBullet, with the makers' URDF files.

Usage: python tools/way_home.py [POSES] [push | door | new ...]
"""

import dataclasses
import importlib.util
import itertools
import sys
import tempfile
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import mujoco
import numpy as np

from residual_rl import Reading, Robot, UserError
from residual_rl.config import project
from residual_rl.config.experiment import open_bundle
from residual_rl.core.arrays import Array
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.session import supervised
from residual_rl.deploy.timing import SimulatedClock
from residual_rl.robot.rig import Rig, pose_channels

# An overlap counts from here on. The Fetch starts a push with its fingers 3 mm deep in the table.
OVERLAP_M = 0.001
FINGERS_ON_TABLE_M = 0.004
_JOINTS = 7
# The middle and the half sizes of the closed door with its hinge on the left, and all around it.
_DOOR = [
    ((0.66, 0.12, 0.48), (0.02, 0.32, 0.94)),
    ((0.66, 0.48, 0.48), (0.04, 0.035, 0.95)),
    ((0.66, -0.24, 0.48), (0.04, 0.035, 0.95)),
    ((0.58, 0.0, 0.68), (0.011, 0.06, 0.011)),
    ((-0.03, 0.0, -0.235), (0.14, 0.12, 0.235)),
    ((0.5, 0.0, -0.49), (3.0, 3.0, 0.02)),
]
_TABLE = [((0.0, 0.0, -0.5), (3.0, 3.0, 0.5))]


class Judge(Protocol):
    """Poses are the arm's seven angles."""

    def hits(self, pose: Array) -> bool:
        """Return whether a link overlaps the scene or another link."""

    def is_parked(self, pose: Array) -> bool:
        """Return whether the arm could have been left like this."""


class FetchJudge:
    """The arm is parked with its hand over the table, at most 40 cm up."""

    def __init__(self) -> None:
        package = importlib.util.find_spec("gymnasium_robotics")
        assert package is not None and package.origin is not None
        file = Path(package.origin).parent / "envs/assets/fetch/reach.xml"
        self._model = mujoco.MjModel.from_xml_path(str(file))
        self._data = mujoco.MjData(self._model)
        self._data.joint("robot0:slide0").qpos = 0.405
        self._data.joint("robot0:slide1").qpos = 0.48
        self._data.joint("robot0:torso_lift_joint").qpos = 0.0013  # where the task has it settle
        self._first = self._model.joint("robot0:shoulder_pan_joint")

    def hits(self, pose: Array) -> bool:
        """As `Judge.hits`."""
        model = self._model
        data = self._data
        data.qpos[self._first.qposadr[0] :][:_JOINTS] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        for contact in data.contact:
            bodies = model.geom_bodyid[contact.geom]
            names = [model.body(body).name for body in bodies]
            fingers = sum("finger" in name for name in names)
            in_arm = (bodies >= self._first.bodyid[0]) & np.not_equal(names, "table0")
            allowed = FINGERS_ON_TABLE_M if fingers and "table0" in names else OVERLAP_M
            if in_arm.any() and fingers < 2 and contact.dist < -allowed:
                return True
        return False

    def is_parked(self, pose: Array) -> bool:
        """As `Judge.is_parked`."""
        is_free = not self.hits(pose)
        offset = self._data.site("robot0:grip").xpos - [1.3, 0.75, 0.6]
        return is_free and bool((np.abs(offset) < [0.25, 0.35, 0.2]).all())


class BulletJudge:
    """A URDF of `pybullet_data` among boxes. It is parked in any pose that is free."""

    def __init__(self, file: str, boxes: list, start: Array) -> None:
        import pybullet_data

        pybullet = importlib.import_module("pybullet")  # it has no types
        client = importlib.import_module("pybullet_utils.bullet_client")
        self._world = world = client.BulletClient(pybullet.DIRECT)
        self._arm = world.loadURDF(f"{pybullet_data.getDataPath()}/{file}", useFixedBase=True)
        self._boxes = [
            world.createMultiBody(
                0, world.createCollisionShape(pybullet.GEOM_BOX, halfExtents=size), -1, middle
            )
            for middle, size in boxes
        ]
        for finger in range(_JOINTS, world.getNumJoints(self._arm)):
            world.resetJointState(self._arm, finger, 0.04)
        links = itertools.combinations(range(-1, world.getNumJoints(self._arm)), 2)
        self._place(start)
        # Neighbours and the parts of the hand overlap by design.
        apart = [(one, other) for one, other in links if other - one > 1 and one < _JOINTS - 1]
        self._pairs = [pair for pair in apart if not self._overlap(*pair)]

    def hits(self, pose: Array) -> bool:
        """As `Judge.hits`."""
        self._place(pose)
        for box in self._boxes:
            points = self._world.getClosestPoints(self._arm, box, 0.0)
            if any(point[3] >= 0 and point[8] < -OVERLAP_M for point in points):
                return True
        return any(self._overlap(*pair) for pair in self._pairs)

    def is_parked(self, pose: Array) -> bool:
        """As `Judge.is_parked`."""
        return not self.hits(pose)

    def _place(self, pose: Array) -> None:
        for joint, angle in enumerate(pose):
            self._world.resetJointState(self._arm, joint, angle)

    def _overlap(self, one: int, other: int) -> bool:
        points = self._world.getClosestPoints(self._arm, self._arm, 0.0, one, other)
        return any(point[8] < -OVERLAP_M for point in points)


class LaggingArm(Robot):
    """Each command arrives two steps late, and its joints then cover half of the gap in a step."""

    def __init__(self, rig: Rig) -> None:
        self._joints = [f"position.{joint.name}" for joint in rig.joints]
        self.outputs = {f"position.{joint.name}": joint.unit for joint in rig.driven}
        self.inputs = {f"position.{joint.name}": joint.unit for joint in rig.joints}
        self._values = {f"position.{joint.name}": joint.start for joint in rig.joints}
        for name in rig.objects:
            self.inputs |= pose_channels(name)
            self._values |= dict.fromkeys(pose_channels(name), 0.5)
        self.path: list[Array] = []

    def park(self, pose: Array) -> None:
        """Put the arm somewhere, as a person would."""
        self._values |= zip(self._joints, pose.tolist(), strict=False)
        self._on_their_way = deque([{name: self._values[name] for name in self.outputs}] * 2)
        self.path = []

    def read(self) -> Reading:
        """Return where the joints are."""
        return Reading(dict(self._values))

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Take one step."""
        self._on_their_way.append(dict(command))
        for name, target in self._on_their_way.popleft().items():
            self._values[name] += (target - self._values[name]) / 2
        self.path.append(np.array([self._values[name] for name in self._joints[:_JOINTS]]))
        return command


@dataclasses.dataclass
class Tally:
    """straight: the poses whose straight way hits something. slowest_s: the CPU time of a way."""

    straight: int = 0
    hits: int = 0
    refusals: list[str] = dataclasses.field(default_factory=list)
    slowest_s: float = 0.0


def send_home(name: str, folder: Path, poses: int, seed: int = 0) -> Tally:
    """Park the arm of this condition's bundle at random, and send it home, again and again."""
    bundle, experiment = open_bundle(folder)
    task = experiment.task
    rig = bundle.manifest.rig
    assert rig is not None
    low, start, high = np.array([(j.low, j.start, j.high) for j in rig.joints[:_JOINTS]]).T
    endless = [joint.endless for joint in rig.joints[:_JOINTS]]
    low, high = np.where(endless, [start - np.pi, start + np.pi], [low, high])
    judge: Judge
    if name == "door":
        task = dataclasses.replace(task, hinge="left", opening="push")  # type: ignore[type-var]
        judge = BulletJudge("franka_panda/panda.urdf", _DOOR, start)
    else:
        judge = (
            BulletJudge("kuka_iiwa/model.urdf", _TABLE, start) if name == "new" else FetchJudge()
        )
    random = np.random.default_rng(seed)
    robot = LaggingArm(rig)
    tally = Tally()
    drawn = (random.uniform(low, high, _JOINTS) for _ in itertools.count())
    with supervised(robot, bundle, task, GuardSettings(), SimulatedClock()) as supervisor:
        for pose in itertools.islice(filter(judge.is_parked, drawn), poses):
            tally.straight += any(map(judge.hits, np.linspace(pose, start, 60)))
            robot.park(pose)
            supervisor.begin()
            began = time.process_time()
            try:
                supervisor.go_to_start()
            except UserError as refusal:
                assert not robot.path
                tally.refusals.append(str(refusal))
                continue
            tally.slowest_s = max(tally.slowest_s, time.process_time() - began)
            assert np.allclose(robot.path[-1], start, atol=0.15)
            tally.hits += any(map(judge.hits, robot.path))
            supervisor.stop()
    return tally


def main(poses: int, names: list[str]) -> None:
    """Print a row for each arm, and the message of every refusal."""
    from healthy_episodes import export

    print(
        "| Task | Poses | Straight way hits | Hits | Refusals | Slowest, s |\n" + "|---" * 6 + "|"
    )
    tallies = []
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            bundle = export(name, Path(folder))
            with project.Project(Path(folder, "mine") if name == "new" else None).active():
                tally = send_home(name, bundle, poses)
            row = poses, tally.straight, tally.hits, len(tally.refusals), round(tally.slowest_s, 1)
            print(f"| {name} | {' | '.join(map(str, row))} |", flush=True)
            tallies.append(tally)
    print(*(refusal for tally in tallies for refusal in tally.refusals), sep="\n")
    sys.exit(any(tally.hits for tally in tallies))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300, sys.argv[2:] or ["push", "door", "new"])
