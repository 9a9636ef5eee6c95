"""The real TriFinger platform."""

from residual_rl.robot.rig import Joint, Rig, Tracker
from residual_rl_envs.trifinger import camera, robot
from residual_rl_envs.trifinger.challenge import CUBE_HALF_M

_SPEED_RAD_S = 10.0

RIG = Rig(
    joints=tuple(
        Joint(
            name=name,
            simulated=name,
            low=float(robot.JOINT_LOW[index % 3]),
            high=float(robot.JOINT_HIGH[index % 3]),
            start=float(robot.START_POSE[index % 3]),
            max_speed=_SPEED_RAD_S,
            max_torque=robot.MAX_TORQUE_NM,
            servo=(float(robot.POSITION_GAIN[index % 3]), float(robot.VELOCITY_GAIN[index % 3])),
        )
        for index, name in enumerate(robot.JOINTS)
    ),
    objects={"cube": (CUBE_HALF_M,) * 3},
    tracker=Tracker(camera.PERIOD_S, camera.DELAY_S, camera.POSITION_NOISE_M),
    stand_in_options={"action_type": "torque", "frame_skip": 1},
)
