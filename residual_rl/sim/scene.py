"""What a task hands to the MuJoCo engine."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import mujoco

_MOTION_SENSORS = {
    "position": mujoco.mjtSensor.mjSENS_FRAMEPOS,
    "quaternion": mujoco.mjtSensor.mjSENS_FRAMEQUAT,
    "velocity": mujoco.mjtSensor.mjSENS_FRAMELINVEL,
    "angular_velocity": mujoco.mjtSensor.mjSENS_FRAMEANGVEL,
}


@dataclass(frozen=True)
class Camera:
    """A view for videos. Angles are in degrees. It moves along x with a body that it `follows`.

    One that is `mounted` on a site has `look_at` and its angles in that site's frame. One that
    `tracks` a body has `look_at` from that body's position. One that is `fixed` is the model's own
    camera of that name. One that `frames` a site is aimed anew at the first frame, so that it
    shows that site, the objects and the goals.
    """

    look_at: tuple[float, float, float]
    distance: float
    azimuth: float
    elevation: float
    follows: str | None = None
    mounted: str | None = None
    tracks: str | None = None
    fixed: str | None = None
    frames: str | None = None


@dataclass(frozen=True)
class Scene:
    """A compiled model whose first keyframe is the start state.

    cameras: named views; the first is the default.
    goal_radius: the size of the marker that videos draw at a goal-conditioned task's goal.
    dress: turns a simulation into what the camera sees, such as a fuller model in the same pose.
    source: what the model was compiled from, to which a policy's cameras add textures.
    policy_cameras: further views, for those cameras alone.
    backdrop: the geoms that get the textures.
    """

    model: mujoco.MjModel
    cameras: Mapping[str, Camera]
    goal_radius: float = 0.0
    dress: (
        Callable[[mujoco.MjModel, mujoco.MjData], tuple[mujoco.MjModel, mujoco.MjData]] | None
    ) = None
    source: mujoco.MjSpec | None = None
    policy_cameras: Mapping[str, Camera] = field(default_factory=dict)
    backdrop: tuple[str, ...] = ()


def track_sites(spec: mujoco.MjSpec, sites: Iterable[str]) -> None:
    """Add the sensors from which the engine reads these sites' motion."""
    for site in sites:
        for quantity, kind in _MOTION_SENSORS.items():
            spec.add_sensor(
                name=f"{site}/{quantity}", type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=site
            )
