"""The ROS 2 messages that the driver uses, as DDS types. They need no ROS installation.

Each class has the name and the fields of the message that its `typename` names.
"""

import functools
from dataclasses import dataclass
from typing import Any

from cyclonedds.idl import IdlStruct, make_idl_struct
from cyclonedds.idl.types import array, float64, int32, int64, sequence, uint8, uint32, uint64


@dataclass
class Time(IdlStruct, typename="builtin_interfaces::msg::dds_::Time_"):
    sec: int32
    nanosec: uint32


@dataclass
class Duration(IdlStruct, typename="builtin_interfaces::msg::dds_::Duration_"):
    sec: int32
    nanosec: uint32


@dataclass
class Header(IdlStruct, typename="std_msgs::msg::dds_::Header_"):
    stamp: Time
    frame_id: str


@dataclass
class String(IdlStruct, typename="std_msgs::msg::dds_::String_"):
    data: str


@dataclass
class MultiArrayDimension(IdlStruct, typename="std_msgs::msg::dds_::MultiArrayDimension_"):
    label: str
    size: uint32
    stride: uint32


@dataclass
class MultiArrayLayout(IdlStruct, typename="std_msgs::msg::dds_::MultiArrayLayout_"):
    dim: sequence[MultiArrayDimension]
    data_offset: uint32


@dataclass
class Float64MultiArray(IdlStruct, typename="std_msgs::msg::dds_::Float64MultiArray_"):
    layout: MultiArrayLayout
    data: sequence[float64]


@dataclass
class JointState(IdlStruct, typename="sensor_msgs::msg::dds_::JointState_"):
    header: Header
    name: sequence[str]
    position: sequence[float64]
    velocity: sequence[float64]
    effort: sequence[float64]


@dataclass
class Point(IdlStruct, typename="geometry_msgs::msg::dds_::Point_"):
    x: float64
    y: float64
    z: float64


@dataclass
class Quaternion(IdlStruct, typename="geometry_msgs::msg::dds_::Quaternion_"):
    x: float64
    y: float64
    z: float64
    w: float64


@dataclass
class Pose(IdlStruct, typename="geometry_msgs::msg::dds_::Pose_"):
    position: Point
    orientation: Quaternion


@dataclass
class PoseStamped(IdlStruct, typename="geometry_msgs::msg::dds_::PoseStamped_"):
    header: Header
    pose: Pose


@dataclass
class JointTrajectoryPoint(IdlStruct, typename="trajectory_msgs::msg::dds_::JointTrajectoryPoint_"):
    positions: sequence[float64]
    velocities: sequence[float64]
    accelerations: sequence[float64]
    effort: sequence[float64]
    time_from_start: Duration


@dataclass
class JointTrajectory(IdlStruct, typename="trajectory_msgs::msg::dds_::JointTrajectory_"):
    header: Header
    joint_names: sequence[str]
    points: sequence[JointTrajectoryPoint]


@dataclass
class Vector3(IdlStruct, typename="geometry_msgs::msg::dds_::Vector3_"):
    x: float64
    y: float64
    z: float64


@dataclass
class Wrench(IdlStruct, typename="geometry_msgs::msg::dds_::Wrench_"):
    force: Vector3
    torque: Vector3


@dataclass
class WrenchStamped(IdlStruct, typename="geometry_msgs::msg::dds_::WrenchStamped_"):
    header: Header
    wrench: Wrench


@dataclass
class Imu(IdlStruct, typename="sensor_msgs::msg::dds_::Imu_"):
    header: Header
    orientation: Quaternion
    orientation_covariance: array[float64, 9]
    angular_velocity: Vector3
    angular_velocity_covariance: array[float64, 9]
    linear_acceleration: Vector3
    linear_acceleration_covariance: array[float64, 9]


@dataclass
class Twist(IdlStruct, typename="geometry_msgs::msg::dds_::Twist_"):
    linear: Vector3
    angular: Vector3


@dataclass
class PoseWithCovariance(IdlStruct, typename="geometry_msgs::msg::dds_::PoseWithCovariance_"):
    pose: Pose
    covariance: array[float64, 36]


@dataclass
class TwistWithCovariance(IdlStruct, typename="geometry_msgs::msg::dds_::TwistWithCovariance_"):
    twist: Twist
    covariance: array[float64, 36]


@dataclass
class Odometry(IdlStruct, typename="nav_msgs::msg::dds_::Odometry_"):
    header: Header
    child_frame_id: str
    pose: PoseWithCovariance
    twist: TwistWithCovariance


@dataclass
class Transform(IdlStruct, typename="geometry_msgs::msg::dds_::Transform_"):
    translation: Vector3
    rotation: Quaternion


@dataclass
class TransformStamped(IdlStruct, typename="geometry_msgs::msg::dds_::TransformStamped_"):
    header: Header
    child_frame_id: str
    transform: Transform


@dataclass
class TFMessage(IdlStruct, typename="tf2_msgs::msg::dds_::TFMessage_"):
    transforms: sequence[TransformStamped]


@dataclass
class Clock(IdlStruct, typename="rosgraph_msgs::msg::dds_::Clock_"):
    clock: Time


@dataclass
class State(IdlStruct, typename="lifecycle_msgs::msg::dds_::State_"):
    id: uint8
    label: str


@dataclass
class NamedLifecycleState(
    IdlStruct, typename="controller_manager_msgs::msg::dds_::NamedLifecycleState_"
):
    name: str
    state: State


@dataclass
class ControllerManagerActivity(
    IdlStruct, typename="controller_manager_msgs::msg::dds_::ControllerManagerActivity_"
):
    header: Header
    controllers: sequence[NamedLifecycleState]
    hardware_components: sequence[NamedLifecycleState]


@dataclass
class GripperCommand(IdlStruct, typename="control_msgs::msg::dds_::GripperCommand_"):
    position: float64
    max_effort: float64


@dataclass
class JointTrajectoryControllerState(
    IdlStruct, typename="control_msgs::msg::dds_::JointTrajectoryControllerState_"
):
    """Only the first two fields, which every release has."""

    header: Header
    joint_names: sequence[str]


# A structure inside another adds no bytes of its own, so some of those below are written out flat.
_GOAL_ID = array[uint8, 16]


@dataclass
class GoalStatus(IdlStruct, typename="action_msgs::msg::dds_::GoalStatus_"):
    goal_id: array[uint8, 16]
    stamp: Time
    status: uint8


@dataclass
class GoalStatusArray(IdlStruct, typename="action_msgs::msg::dds_::GoalStatusArray_"):
    status_list: sequence[GoalStatus]


_FRANKA_RESULT = {"success": bool, "error": str}
# Each action's package, its goal's fields and its result's.
ACTIONS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "GripperCommand": (
        "control_msgs",
        {"command": GripperCommand},
        {"position": float64, "effort": float64, "stalled": bool, "reached_goal": bool},
    ),
    "ParallelGripperCommand": (
        "control_msgs",
        {"command": JointState},
        {"state": JointState, "stalled": bool, "reached_goal": bool},
    ),
    "Move": ("franka_msgs", {"width": float64, "speed": float64}, _FRANKA_RESULT),
    "Grasp": (
        "franka_msgs",
        dict.fromkeys(("width", "inner", "outer", "speed", "force"), float64),
        _FRANKA_RESULT,
    ),
}
# Each service's type, its request's fields and its response's.
_SERVICES: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "switch_controller": (
        "controller_manager_msgs::srv::dds_::SwitchController",
        {
            "activate_controllers": sequence[str],
            "deactivate_controllers": sequence[str],
            "strictness": int32,
            "activate_asap": bool,
            "timeout": Duration,
        },
        {"ok": bool},  # later releases add a message after it
    ),
}
for _action, (_package, _goal, _result) in ACTIONS.items():
    _SERVICES[f"{_action}_SendGoal"] = (
        f"{_package}::action::dds_::{_action}_SendGoal",
        {"goal_id": _GOAL_ID, **_goal},
        {"accepted": bool, "stamp": Time},
    )
    _SERVICES[f"{_action}_GetResult"] = (
        f"{_package}::action::dds_::{_action}_GetResult",
        {"goal_id": _GOAL_ID},
        {"status": uint8, **_result},
    )


@functools.cache
def service_types(service: str, numbered: bool) -> tuple[Any, Any]:
    """Return a service's request and response types.

    With `numbered`, each begins with the client's id and the call's number, as rmw_cyclonedds
    wants. rmw_fastrtps keeps those outside the message.
    """
    name, request, response = _SERVICES[service]
    header = {"client": uint64, "number": int64} if numbered else {}
    return (
        make_idl_struct("Request", f"{name}_Request_", {**header, **request}),
        make_idl_struct("Response", f"{name}_Response_", {**header, **response}),
    )
