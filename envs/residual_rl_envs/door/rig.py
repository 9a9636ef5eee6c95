"""A real Panda at a door whose hinge and handle angles are measured."""

import functools

from residual_rl.robot.rig import Joint, Rig, Tracker
from residual_rl.sim.arms import measure_arm
from residual_rl_envs.door.model import door_scene
from residual_rl_envs.door.panda import FINGER_TRAVEL_M
from residual_rl_envs.door.spec import ARM_JOINTS, FINGER_JOINTS, Handle

# From Franka's data sheet.
_ARM_SPEEDS_RAD_S = [2.175] * 4 + [2.61] * 3


@functools.cache
def door_rig(handle: Handle, finger_speed: float) -> Rig:
    """Return the arm's and fingers' joints, the door's measured ones, and the tracked handle."""
    names = {name: name for name in ARM_JOINTS}
    joints, arm = measure_arm(door_scene(handle).model, names, _ARM_SPEEDS_RAD_S)
    for name in FINGER_JOINTS:
        joints.append(
            Joint(
                name=name,
                simulated=name,
                unit="m",
                low=0.0,
                high=FINGER_TRAVEL_M,
                start=FINGER_TRAVEL_M,
                max_speed=finger_speed,
                grips=True,
            )
        )
    for name in ("hinge",) if handle == "pull" else ("hinge", "latch"):
        joints.append(Joint(name=f"door_{name}", simulated=name, low=0.0, high=1.6, start=0.0))
    return Rig(
        joints=tuple(joints),
        arm=arm,
        objects={"handle": ()},
        tracker=Tracker(noise_m=0.001),
        stand_in_options={"arm": "servos"},
        converts=True,
    )
