"""Builds the message packages that the rclpy wheels lack, with ROS's own generators.

Run it with the Python of the environment that has rclpy. It needs CMake and a C++ compiler.
Each package gets only the interfaces that the test's robot uses, with the makers' field names.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

_FRANKA_ENDING = "---; bool success; string error; ---; float64 current_width"
_GRIPPER_STATE = "float64 position; float64 effort; bool stalled; bool reached_goal"
_JOINT_STATE = "sensor_msgs/JointState"
PACKAGES = {
    "tf2_msgs": {"msg/TFMessage.msg": "geometry_msgs/TransformStamped[] transforms"},
    "controller_manager_msgs": {
        "srv/SwitchController.srv": "string[] activate_controllers; "
        "string[] deactivate_controllers; int32 strictness; bool activate_asap; "
        "builtin_interfaces/Duration timeout; ---; bool ok; string message"
    },
    "control_msgs": {
        "msg/GripperCommand.msg": "float64 position; float64 max_effort",
        "msg/JointTrajectoryControllerState.msg": "std_msgs/Header header; string[] joint_names; "
        "trajectory_msgs/JointTrajectoryPoint reference",
        "action/GripperCommand.action": f"GripperCommand command; ---; {_GRIPPER_STATE}; ---; "
        f"{_GRIPPER_STATE}",
        "action/ParallelGripperCommand.action": f"{_JOINT_STATE} command; ---; "
        f"{_JOINT_STATE} state; bool stalled; bool reached_goal; ---; {_JOINT_STATE} state",
    },
    "franka_msgs": {
        "msg/GraspEpsilon.msg": "float64 inner; float64 outer",
        "action/Grasp.action": "float64 width; GraspEpsilon epsilon; float64 speed; "
        f"float64 force; {_FRANKA_ENDING}",
        "action/Move.action": f"float64 width; float64 speed; {_FRANKA_ENDING}",
    },
}
_CMAKE = """
cmake_minimum_required(VERSION 3.20)
project({name})
foreach(package ament_cmake ament_cmake_ros_core rosidl_cmake rosidl_generator_type_description
    rosidl_generator_c rosidl_typesupport_fastrtps_c rosidl_typesupport_introspection_c
    rosidl_typesupport_c rosidl_generator_py {needs})
  find_package(${{package}} REQUIRED)
endforeach()
rosidl_generate_interfaces({name} {files} DEPENDENCIES {needs})
ament_package()
"""
_PACKAGE = """<package format="3">
<name>{name}</name><version>0.0.0</version><description>For a test</description>
<maintainer email="none@example.org">none</maintainer><license>MIT</license>
<member_of_group>rosidl_interface_packages</member_of_group>
</package>
"""


def build(name: str, interfaces: dict[str, str], folder: Path) -> None:
    """Write a package's sources into `folder`, and install it into this environment."""
    for file, fields in interfaces.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(fields.replace("; ", "\n") + "\n")
    words = " ".join(interfaces.values()).split()
    needs = " ".join(sorted({word.partition("/")[0] for word in words if "/" in word}))
    cmake = _CMAKE.format(
        name=name, files=" ".join(interfaces), needs=needs or "builtin_interfaces"
    )
    (folder / "CMakeLists.txt").write_text(cmake)
    (folder / "package.xml").write_text(_PACKAGE.format(name=name))
    options = [f"-DCMAKE_{place}={sys.prefix}" for place in ("PREFIX_PATH", "INSTALL_PREFIX")]
    options += [f"-DPython3_EXECUTABLE={sys.executable}", "-DBUILD_TESTING=OFF", "-Wno-dev"]
    # No wheel has this part of ament, which is looked for and never used.
    (folder / "ament_cmake_include_directoriesConfig.cmake").touch()
    options.append(f"-Dament_cmake_include_directories_DIR={folder}")
    environment = os.environ | {"AMENT_PREFIX_PATH": sys.prefix}
    for arguments in (["-B", "build", *options], ["--build", "build", "--target", "install"]):
        subprocess.run(["cmake", *arguments], cwd=folder, env=environment, check=True)


def forget_foreign_paths() -> None:
    """The wheels name the Python headers of the machine that built them, which CMake refuses."""
    for file in Path(sys.prefix).glob("share/*/cmake/*_generator_pyExport.cmake"):
        file.write_text(re.sub(r'"/opt/python/[^"]*"', '""', file.read_text()))


if __name__ == "__main__":
    forget_foreign_paths()
    for package, own in PACKAGES.items():
        if not Path(sys.prefix, "share", package).exists():
            with tempfile.TemporaryDirectory() as temporary:
                build(package, own, Path(temporary))
