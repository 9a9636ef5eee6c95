"""The kinds of fault that a stop must tell apart. docs/safety.md lists the hazards behind them."""

from residual_rl.core.errors import RobotFault


class SensorFault(RobotFault):
    """The robot's reading cannot be trusted, so the stop goes by the last good one."""


class MotionFault(RobotFault):
    """The robot pushes on something or runs away, so the stop also takes off the joints' load."""
