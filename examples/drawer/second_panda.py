"""A second model of the Panda and of cabinet.xml, in PyBullet, as a driver that a rollout advances.

It shares only the maker's URDF with training. Its engine, its servos and its drawer are other ones.
"""

from collections import deque

import numpy as np
import pybullet
import pybullet_data
from pybullet_utils.bullet_client import BulletClient

from residual_rl import Reading, Robot

TICK_S = 0.004
JOINTS = {f"panda_joint{number + 1}": number for number in range(7)} | {"panda_finger_joint1": 9}
LINKS = [*JOINTS.values(), 10]  # the second finger gets the first one's target
START = [0.0, 0.01, 0.0, -2.2, 0.0, 2.2, 0.79, 0.04, 0.04]
FORCES = [87, 87, 87, 87, 12, 12, 12, 20, 20]
UNITS = {name: "m" if "finger" in name else "rad" for name in JOINTS}
KNOB = {f"knob.{part}": "m" for part in "xyz"} | {f"knob.q{part}": "" for part in "wxyz"}


class SecondPanda(Robot):
    """The drawer has no encoder. A camera tracks its knob, with 1 mm of noise."""

    outputs = {f"position.{name}": unit for name, unit in UNITS.items()}  # noqa: RUF012
    inputs = outputs | {f"velocity.{name}": f"{unit}/s" for name, unit in UNITS.items()} | KNOB

    def __init__(self, latency_s=0.04, finger_speed=0.06, camera_delay_s=0.12):
        self.latency_ticks = round(latency_s / TICK_S)
        self.camera_ticks = round(camera_delay_s / TICK_S)
        self.reach = TICK_S * np.array([2.2] * 7 + [finger_speed] * 2)

    def __enter__(self):
        self.world = world = BulletClient(pybullet.DIRECT)
        world.setTimeStep(TICK_S)  # with no gravity, which a Panda's controller cancels
        urdf = f"{pybullet_data.getDataPath()}/franka_panda/panda.urdf"
        self.arm = world.loadURDF(urdf, useFixedBase=True)
        self.cabinet = world.createMultiBody(
            linkMasses=[1.0],
            linkCollisionShapeIndices=[
                world.createCollisionShape(pybullet.GEOM_BOX, 0, [0.012] * 3)
            ],
            linkVisualShapeIndices=[-1],
            linkPositions=[[0, 0, 0]],
            linkOrientations=[[0, 0, 0, 1]],
            linkInertialFramePositions=[[0, 0, 0]],
            linkInertialFrameOrientations=[[0, 0, 0, 1]],
            linkParentIndices=[0],
            linkJointTypes=[pybullet.JOINT_PRISMATIC],
            linkJointAxis=[[-1, 0, 0]],
        )
        world.changeDynamics(self.cabinet, 0, lateralFriction=0.8)
        world.setJointMotorControl2(self.cabinet, 0, pybullet.VELOCITY_CONTROL, force=4.0)
        self.reset(0, {})
        return self

    def __exit__(self, *error):
        self.world.disconnect()

    def reset(self, seed, poses):
        """Park the arm, shut the drawer, and stand the cabinet up to 1 cm from its place."""
        self.random = np.random.default_rng(seed)
        place = np.array([0.53, 0.0, 0.15]) + self.random.uniform(-0.01, 0.01, 3)
        self.world.resetBasePositionAndOrientation(self.cabinet, place, [0, 0, 0, 1])
        self.world.resetJointState(self.cabinet, 0, 0.0)
        for link, position in zip(LINKS, START, strict=True):
            self.world.resetJointState(self.arm, link, position)
        self.targets = self.set_points = np.array(START)
        self.on_their_way = deque([self.targets] * self.latency_ticks)
        self.frames = deque([self.knob()], maxlen=self.camera_ticks + 1)
        self.due_s = 0.0
        return True

    def advance(self, seconds):
        self.due_s += seconds
        while self.due_s > TICK_S / 2:
            self.due_s -= TICK_S
            self.on_their_way.append(self.targets)
            gap = self.on_their_way.popleft() - self.set_points
            self.set_points = self.set_points + np.clip(gap, -self.reach, self.reach)
            self.world.setJointMotorControlArray(
                self.arm, LINKS, pybullet.POSITION_CONTROL, self.set_points, forces=FORCES
            )
            self.world.stepSimulation()
            self.frames.append(self.knob())

    def read(self):
        states = self.world.getJointStates(self.arm, list(JOINTS.values()))
        joints = [state[0] for state in states] + [state[1] for state in states]
        seen = self.frames[0] + self.random.normal(0.0, 0.001, 3)
        return Reading(dict(zip(self.inputs, [*joints, *seen, 1.0, 0.0, 0.0, 0.0], strict=True)))

    def write(self, command):
        targets = [command[name] for name in self.outputs]
        self.targets = np.array([*targets, targets[-1]])
        return command

    def knob(self):
        return np.array(self.world.getLinkState(self.cabinet, 0)[0])
