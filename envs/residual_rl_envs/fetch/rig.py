"""A real Fetch arm for these tasks. Its base and torso stay where the full model starts."""

from residual_rl.robot.rig import Joint, Rig, Tracker
from residual_rl.sim.arms import measure_arm
from residual_rl_envs.fetch.full_model import ARM_JOINTS, full_model
from residual_rl_envs.fetch.setups import GRIP_BELOW_LINK, Setup

# What the simulated hand's quickest moves ask of a joint's target. A real arm may need less.
_ARM_SPEED_RAD_S, _FINGER_SPEED_M_S = 5.0, 1.0


def fetch_rig(setup: Setup) -> Rig:
    """Return the arm's joints, the fingers' if they move, and the set-up's tracked objects."""
    model = full_model(setup)
    names = {f"robot0:{name}_joint": f"{name}_joint" for name in ARM_JOINTS}
    joints, arm = measure_arm(model, names, _ARM_SPEED_RAD_S, (GRIP_BELOW_LINK, 0.0, 0.0))
    for side in ("right", "left") if setup.gripper_moves else ():
        joints.append(
            Joint(
                name=f"{side[0]}_gripper_finger_joint",
                simulated=f"{side}_finger",
                unit="m",
                low=0.0,
                high=0.05,
                start=0.0,
                max_speed=_FINGER_SPEED_M_S,
                grips=True,
            )
        )
    objects = {"object": tuple(model.geom("object").size.tolist())} if setup.object else {}
    objects |= {"hook": ()} if setup.hook else {}
    return Rig(joints=tuple(joints), arm=arm, objects=objects, tracker=Tracker(noise_m=0.001))
