"""A real Panda at a door whose hinge and handle angles are measured."""

from residual_rl.robot.rig import Joint, Rig, Tracker
from residual_rl.sim.arms import measure_arm
from residual_rl_envs.door.model import door_scene
from residual_rl_envs.door.panda import FINGER_TRAVEL_M
from residual_rl_envs.door.spec import ARM_JOINTS, FINGER_JOINTS, Handle

# What the simulated hand's quickest moves ask of a joint's target. A real arm may need less.
_ARM_SPEED_RAD_S, _FINGER_SPEED_M_S = 5.0, 1.0


def door_rig(handle: Handle) -> Rig:
    """Return the arm's and fingers' joints, the door's measured ones, and the tracked handle."""
    names = {name: name for name in ARM_JOINTS}
    joints, arm = measure_arm(door_scene(handle).model, names, _ARM_SPEED_RAD_S)
    for name in FINGER_JOINTS:
        joints.append(
            Joint(
                name=name,
                simulated=name,
                unit="m",
                low=0.0,
                high=FINGER_TRAVEL_M,
                start=FINGER_TRAVEL_M,
                max_speed=_FINGER_SPEED_M_S,
                grips=True,
            )
        )
    for name in ("hinge",) if handle == "pull" else ("hinge", "latch"):
        joints.append(Joint(name=f"door_{name}", simulated=name, low=0.0, high=1.6, start=0.0))
    return Rig(
        joints=tuple(joints), arm=arm, objects={"handle": ()}, tracker=Tracker(noise_m=0.001)
    )
