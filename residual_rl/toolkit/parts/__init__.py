"""The parts that a `ModelTask` is built from. docs/parts.md lists them."""

from residual_rl.toolkit.parts.cartesian import Admittance, Impedance, PoseSteps
from residual_rl.toolkit.parts.floating import Feet, FloatingBase
from residual_rl.toolkit.parts.goals import PoseGoal, VelocityGoal
from residual_rl.toolkit.parts.joint_actions import (
    Gripper,
    JointPositions,
    JointTorques,
    JointVelocities,
)
from residual_rl.toolkit.parts.part import Action, Command, Part
from residual_rl.toolkit.parts.peg_and_hole import PegAndHole
from residual_rl.toolkit.parts.placing import Misplaced, Scattered
from residual_rl.toolkit.parts.sensing import ContactForce, Wrench
from residual_rl.toolkit.parts.state import BodyPose, Tip

__all__ = [
    "Action",
    "Admittance",
    "BodyPose",
    "Command",
    "ContactForce",
    "Feet",
    "FloatingBase",
    "Gripper",
    "Impedance",
    "JointPositions",
    "JointTorques",
    "JointVelocities",
    "Misplaced",
    "Part",
    "PegAndHole",
    "PoseGoal",
    "PoseSteps",
    "Scattered",
    "Tip",
    "VelocityGoal",
    "Wrench",
]
