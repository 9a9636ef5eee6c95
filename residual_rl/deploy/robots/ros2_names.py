"""Completes the names in the settings of a ROS 2 robot: its namespace, and its joints' prefix."""

import dataclasses

from residual_rl.core.errors import UserError
from residual_rl.deploy.robots.ros2_settings import Settings
from residual_rl.robot.rig import Rig

_PREFIX = "*"  # in a preset's names, such as *joint1 for panda_joint1 or fr3_joint1


def resolved(settings: Settings, rig: Rig) -> Settings:
    """Return the settings with every topic's whole name, and the prefix in place of each `*`.

    A preset's controller is left out if the bundle drives none of its joints.
    """
    names = settings.ros_names(rig)
    driven = {names[joint.name]: joint.name for joint in rig.driven}
    patterns = [j for c in settings.controllers.values() for j in c.joints if j.startswith(_PREFIX)]
    own_prefix = _own_prefix(settings, patterns, list(driven))
    prefix = own_prefix if settings.prefix is None else settings.prefix
    found = {one: driven.get(own_prefix + one.removeprefix(_PREFIX)) for one in patterns}

    def named(name: str) -> str:
        return name.replace(_PREFIX, prefix)

    def topic(name: str) -> str:
        if name.startswith("/"):
            return named(name)
        return "/" + f"{settings.namespace.strip('/')}/{named(name)}".lstrip("/")

    controllers = {}
    for key, one in settings.controllers.items():
        present = [joint for joint in one.joints if found.get(joint, joint)]
        if present or not one.joints:
            # A gripper's one position moves all of its fingers, so a model may lack some.
            joints = tuple(map(named, present if one.is_action else one.joints))
            controllers[key] = dataclasses.replace(one, topic=topic(one.topic), joints=joints)
    return dataclasses.replace(
        settings,
        prefix=prefix,
        controllers=controllers,
        joint_names=settings.joint_names
        | {ours: named(one) for one, ours in found.items() if ours},
        joint_states=tuple(map(topic, settings.joint_states)),
        wrench=settings.wrench and topic(settings.wrench),
        imu=settings.imu and topic(settings.imu),
        odometry=settings.odometry and topic(settings.odometry),
        pose_topics={name: topic(one) for name, one in settings.pose_topics.items()},
        controller_manager=topic(settings.controller_manager).rstrip("/"),
        frame=settings.frame and named(settings.frame),
        sensor_frames={name: named(frame) for name, frame in settings.sensor_frames.items()},
    )


def _own_prefix(settings: Settings, patterns: list[str], driven: list[str]) -> str:
    """Return what the bundle's joints have before the preset's names."""
    if not patterns:
        return ""
    ending = patterns[0].removeprefix(_PREFIX)
    prefixes = [name.removesuffix(ending) for name in driven if name.endswith(ending)]
    fitting = {
        prefix: sum(prefix + one.removeprefix(_PREFIX) in driven for one in patterns)
        for prefix in prefixes
    }
    if settings.prefix in fitting:
        return str(settings.prefix)
    best = [prefix for prefix, count in fitting.items() if count == max(fitting.values())]
    if len(best) > 1:
        raise UserError(
            f"the bundle has several such arms; choose one with robot.prefix={' or '.join(best)}"
        )
    if not best:
        raise UserError(
            f"robot={settings.name} has the joints {', '.join(patterns)}, with any prefix for the "
            f"*, and the bundle drives {', '.join(driven)}. If it is for this robot, give "
            f"robot.joint_names.{driven[0]}={ending} and so on"
        )
    return best[0]
