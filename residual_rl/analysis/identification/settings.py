"""The settings of `identify`."""

import dataclasses
from typing import Any, Literal

from residual_rl.core.settings import within


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitSettings:
    """conf/identify.yaml has the values and meanings."""

    logs: str | None
    columns: dict[str, Any] | str | None
    calibration: str | None
    units: Literal["degrees", "percent"] | None
    max_relative_target: float | None = within(0.0)
    fit: tuple[str, ...] | None
    servos: bool | None
    correction: bool
    margin: float = within(0.0, 10.0)
    window_steps: int = within(2, 1000)
    windows: int = within(8, 10_000)
    engine: str
    threads: int = within(0, 4096)
    out: str | None
    overwrite: bool
