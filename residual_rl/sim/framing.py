"""Finds a view of a user's model that shows the hand, the objects and the goals."""

import itertools

import mujoco
import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.sim.scene import Camera

_AZIMUTHS = range(0, 360, 15)
_ELEVATIONS = (-25.0, -45.0, -65.0)
_SWAY = (-12.0, 0.0, 12.0)  # degrees; a view through a narrow gap is lost once anything moves
_VISIBLE_GROUPS = np.array([1, 1, 1, 0, 0, 0], dtype=np.uint8)
_MARGIN = 1.25
_LEAST_RADIUS = 0.3  # of the robot's size
_MOST_GOALS = 6


def eye_of(view: Camera) -> Array:
    """Return where a view's camera is, in the frame of its `look_at`."""
    across, down = np.radians([view.azimuth, view.elevation])
    forward = [np.cos(down) * np.cos(across), np.cos(down) * np.sin(across), np.sin(down)]
    return np.array(view.look_at) - view.distance * np.array(forward)


def framed(model: mujoco.MjModel, data: mujoco.MjData, hand: str, goals: Array) -> Camera:
    """Return the view in which least of the action is hidden. Of equals, it is from the side.

    Args:
        model, data: the scene at an episode's start.
        hand: the site that does the work.
        goals: (count, 3) points to which it may be sent. There may be none.
    """
    site = data.site(hand)
    hand_body = model.site_bodyid[site.id]
    links = np.flatnonzero(model.body_rootid == model.body_rootid[hand_body])
    marks = [(site.xpos, hand_body), *_objects(model, data, site.xpos, links)]
    points = np.vstack([*(point for point, _ in marks), goals])
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    size = max(float(length(np.ptp(data.xpos[links], axis=0))), 0.3)
    radius = max(float(length(points - middle).max()), _LEAST_RADIUS * size)
    distance = _MARGIN * radius / np.sin(np.radians(model.vis.global_.fovy) / 2)
    # The hand and each object count most, then the goals together, then the arm as a whole.
    sights = [(point, body, 1.0) for point, body in marks]
    sights += [(goal, -1, 0.5 / len(goals[:_MOST_GOALS])) for goal in goals[:_MOST_GOALS]]
    sights += [(data.xipos[link], link, 0.3 / len(links)) for link in links]
    reach = (middle - data.xpos[links[0]])[:2]
    heading = np.degrees(np.arctan2(reach[1], reach[0]))

    def view(azimuth: float, elevation: float) -> Camera:
        x, y, z = middle.tolist()
        return Camera((x, y, z), float(distance), azimuth, elevation)

    def merit(angles: tuple[float, float]) -> float:
        azimuth, elevation = angles
        eyes = [eye_of(view(azimuth + sway, elevation)) for sway in _SWAY]
        seen = sum(
            weight * _is_seen(model, data, eye, point, body, links)
            for eye in eyes
            for point, body, weight in sights
        )
        from_the_side = np.cos(np.radians(azimuth - heading - 70.0))
        return seen / len(eyes) + 0.03 * from_the_side + 0.003 * elevation

    return view(*max(itertools.product(_AZIMUTHS, _ELEVATIONS), key=merit))


def _objects(
    model: mujoco.MjModel, data: mujoco.MjData, hand: Array, links: Array
) -> list[tuple[Array, int]]:
    """Return the part of each movable thing that is nearest the hand, such as a drawer's handle."""
    things = model.body_weldid[model.geom_bodyid]
    is_visible = _VISIBLE_GROUPS[model.geom_group.clip(0, 5)] > 0
    counts = is_visible & (model.body_dofnum[things] > 0) & ~np.isin(things, links)
    found = []
    for thing in np.unique(things[counts]):
        places = data.geom_xpos[counts & (things == thing)]
        found.append((places[length(places - hand).argmin()], int(thing)))
    return found


def _is_seen(
    model: mujoco.MjModel, data: mujoco.MjData, eye: Array, point: Array, body: int, links: Array
) -> bool:
    """Whether a ray reaches the point, or meets the body that it is on, or a finger beside it."""
    hit = np.zeros(1, dtype=np.int32)
    share = mujoco.mj_ray(model, data, eye, point - eye, _VISIBLE_GROUPS, True, -1, hit)
    if share < 0 or share > 0.99:
        return True
    met = model.geom_bodyid[hit[0]]
    is_its_own = body >= 0 and model.body_weldid[met] == model.body_weldid[body]
    return bool(share > 0.85 and (is_its_own or (met in links and body in links)))
