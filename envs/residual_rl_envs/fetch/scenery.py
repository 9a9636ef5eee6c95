"""The table and what lies on it. The lean and the full model share this."""

import mujoco

from residual_rl.sim.scene import track_sites
from residual_rl_envs.fetch.setups import HOOK_BAR, HOOK_HALF_WIDTH, HOOK_LENGTH, TABLE_TOP, Setup

_BOX = mujoco.mjtGeom.mjGEOM_BOX
_CYLINDER = mujoco.mjtGeom.mjGEOM_CYLINDER


def add_scenery(spec: mujoco.MjSpec, setup: Setup) -> None:
    """Add the table, and the set-up's object and hook if it has them, to `spec`."""
    friction = [setup.friction, 0.005, 0.0001]
    table = spec.worldbody.add_body(name="table", pos=[*setup.table_center, TABLE_TOP / 2])
    table.add_geom(
        name="table",
        type=_BOX,
        size=[*setup.table_half_size, TABLE_TOP / 2],
        friction=friction,
        rgba=[0.66, 0.62, 0.55, 1],
    )
    track_sites(spec, ["grip"])
    if setup.object is not None:
        height = setup.object_half_height
        # Parked out of the hand's way until an episode places it.
        x = setup.table_center[0] - 0.05
        y = setup.table_center[1] - 0.22
        body = _add_free_body(spec, "object", [x, y, TABLE_TOP + height])
        body.add_geom(
            name="object",
            type=_BOX if setup.object == "block" else _CYLINDER,
            size=[0.025, height, height if setup.object == "block" else 0.0],
            mass=2.0,
            friction=friction,
            rgba=[0.15, 0.17, 0.22, 1],
        )
        # A pair of its own, so that the table's friction can vary and the fingers' stay.
        spec.add_pair(
            name="object_table",
            geomname1="table",
            geomname2="object",
            friction=[setup.friction, setup.friction, 0.005, 0.0001, 0.0001],
        )
    if setup.hook:
        body = _add_free_body(spec, "hook", [1.33, 0.45, TABLE_TOP + HOOK_HALF_WIDTH])
        half = HOOK_HALF_WIDTH
        butt = 0.05
        shaft = [(HOOK_LENGTH + butt) / 2, half, half], [(HOOK_LENGTH - butt) / 2, 0, 0]
        bar = [half, HOOK_BAR / 2, half], [HOOK_LENGTH - half, half + HOOK_BAR / 2, 0]
        for name, mass, (size, pos) in (("hook_shaft", 0.4, shaft), ("hook_bar", 0.1, bar)):
            geom = body.add_geom(name=name, type=_BOX, size=size, pos=pos, mass=mass)
            geom.rgba = [0.8, 0.5, 0.2, 1]
            geom.solimp[:2] = 0.995  # or the strong fingers would sink into so light a body


def _add_free_body(spec: mujoco.MjSpec, name: str, position: list[float]) -> mujoco.MjsBody:
    body = spec.worldbody.add_body(name=name, pos=position)
    body.simple = False  # lets its centre of mass be randomized
    body.add_joint(name=name, type=mujoco.mjtJoint.mjJNT_FREE, damping=0.01)
    body.add_site(name=name, rgba=[0, 0, 0, 0])
    track_sites(spec, [name])
    return body
