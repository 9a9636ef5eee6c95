"""The settings under `guards`. They tighten or widen a guard, and none switches one off."""

from dataclasses import dataclass, field

from residual_rl.core.settings import within
from residual_rl.robot.limits import LATENCY_S


@dataclass(frozen=True, kw_only=True)
class Box:
    """Two corners, as [x, y, z] in metres. The hand stays inside, or with `keep_out` outside."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    keep_out: bool = False


@dataclass(frozen=True, kw_only=True)
class Plane:
    """The hand stays on the side to which `normal` points."""

    point: tuple[float, ...]
    normal: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class WorkspaceSettings:
    """margin_m: around what simulation saw. boxes, planes: the user's own limits, by name."""

    margin_m: float = within(0.0, 10.0, default=0.1)
    boxes: dict[str, Box] = field(default_factory=dict)
    planes: dict[str, Plane] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class GuardSettings:
    """conf/rollout.yaml has the meanings. `supervise` reads no config, and takes these values."""

    joint_limits: dict[str, tuple[float, ...]] = field(default_factory=dict)
    speed_share: float | None = within(0.01, 1.0, default=None)
    torque_share: float = within(0.01, 1.0, default=1.0)
    rate_share: float = within(0.01, 1.0, default=1.0)
    homing_share: float = within(0.001, 0.25, default=0.1)
    tracking_rad: float | None = within(0.005, 1.0, default=None)
    latency_s: float = within(0.0, 1.0, default=LATENCY_S)
    force_n: float = within(0.01, 10_000.0, default=80.0)
    torque_nm: dict[str, float] = within(0.001, 10_000.0, default_factory=dict)
    workspace: WorkspaceSettings = field(default_factory=WorkspaceSettings)
    clearance_m: float = within(0.0, 0.05, default=0.005)
    may_touch: tuple[str, ...] = ()
    residual_deadline: float = within(0.01, 0.9, default=0.5)
    sensor_timeout_s: float = within(0.001, 2.0, default=0.15)
    pose_timeout_s: float = within(0.001, 5.0, default=0.5)
    out_of_distribution_margin: float = within(0.0, 10.0, default=0.5)

    @property
    def response_s(self) -> float:
        """How long after a command a healthy joint has begun to move."""
        return self.latency_s + 0.03
