"""A real Fetch arm for these tasks. Its base and torso stay where the full model starts."""

import functools

from residual_rl.robot.rig import Joint, Rig, Tracker
from residual_rl.sim.arms import measure_arm
from residual_rl_envs.fetch.joints import ARM
from residual_rl_envs.fetch.lean_model import lean_model
from residual_rl_envs.fetch.setups import Setup


@functools.cache
def fetch_rig(setup: Setup, finger_speed: float) -> Rig:
    """Return the arm's joints, the fingers' if they move, and the set-up's tracked objects."""
    model = lean_model(setup, setup.lean_step_s, "servos")
    names = {joint.simulated: f"{joint.name}_joint" for joint in ARM}
    joints, arm = measure_arm(model, names, [joint.speed for joint in ARM])
    for side in ("right", "left") if setup.gripper_moves else ():
        joints.append(
            Joint(
                name=f"{side[0]}_gripper_finger_joint",
                simulated=f"{side}_finger",
                unit="m",
                low=0.0,
                high=0.05,
                start=0.0,
                max_speed=finger_speed,
                grips=True,
            )
        )
    objects = {"object": tuple(model.geom("object").size.tolist())} if setup.object else {}
    objects |= {"hook": ()} if setup.hook else {}
    return Rig(
        joints=tuple(joints),
        arm=arm,
        objects=objects,
        tracker=Tracker(noise_m=0.001),
        stand_in_options={"arm": "servos"},
        converts=True,
    )
