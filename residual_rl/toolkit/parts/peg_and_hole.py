"""A round peg in the arm's grasp, and a hole for it below."""

from dataclasses import dataclass

import mujoco
import numpy as np

from residual_rl.core.errors import UserError
from residual_rl.core.layout import XYZ, Field
from residual_rl.core.rotations import quaternion_from_matrix
from residual_rl.models.joints import TIP
from residual_rl.models.lookup import at_start
from residual_rl.models.scene_building import ModelScene
from residual_rl.models.sensors import FLANGE
from residual_rl.models.tool import point_tool_down
from residual_rl.sim.scene import Camera
from residual_rl.toolkit.parts.part import Fields, Part
from residual_rl.toolkit.parts.state import in_world

_WALLS = 8
_LONGEST_STEP_S = 0.004
_ONLY_EACH_OTHER = 1 << 14  # a collision bit that models leave free
# The contact hardens over its first 50 micrometres. One that is hard at once makes a sliding peg
# hop, and the force then chatters by as much as its mean.
_CONTACT = {"solref": [0.008, 1.0], "solimp": [0.01, 0.95, 5e-5, 0.5, 2], "friction": [0.3, 0, 0]}


@dataclass(unsafe_hash=True)
class PegAndHole(Part):
    """Adds the bodies `peg` and `hole`, and starts the arm with the peg upright above the hole.

    The tip becomes the peg's end, as the controller believes it to be. `peg_from_hole` is that end
    less the middle of the hole's mouth, in the world, by what `Misplaced` tells of each of them.

    Args:
        diameter: the peg's, in metres.
        length: the peg's, in metres.
        clearance: the hole's width less the peg's.
        depth: the hole's.
        chamfer: the width and depth of the bevel around its mouth.
        gap: from the peg's end down to the mouth, at the start.
        at: the mouth's place in the world. By default it is in easy reach.
    """

    diameter: float = 0.008
    length: float = 0.05
    clearance: float = 0.0002
    depth: float = 0.02
    chamfer: float = 0.0005
    gap: float = 0.01
    at: tuple[float, ...] | None = None
    needs_tip_orientation = True
    fields = (Field("peg_from_hole", XYZ, "m"),)
    computed = ("peg_from_hole",)

    def build(self, spec: mujoco.MjSpec) -> None:
        self._check(spec)
        above = np.array([0.0, 0.0, self.gap + self.length])
        point_tool_down(spec, None if self.at is None else self.at + above)
        data = at_start(spec.compile())
        tip = spec.site(TIP)
        to_link = data.xmat[tip.parent.id].reshape(3, 3).T
        mouth = data.site(TIP).xpos - above
        tip.parent.add_site(name=FLANGE, pos=tip.pos, quat=tip.quat, group=5).alt = tip.alt
        tip.pos = tip.pos - self.length * to_link[:, 2]
        tip.group = 5
        # The peg's frame is at its end and lines up with the world's, like the hole's.
        upright = quaternion_from_matrix(to_link[None])[0]
        peg = tip.parent.add_body(name="peg", pos=tip.pos, quat=upright)
        peg.gravcomp = tip.parent.gravcomp
        self._add_geom(peg, "peg", [0.85, 0.65, 0.2, 1], type=mujoco.mjtGeom.mjGEOM_CYLINDER)
        peg.geoms[0].size[:2] = self.diameter / 2, self.length / 2
        peg.geoms[0].pos[2] = self.length / 2
        peg.geoms[0].contype = _ONLY_EACH_OTHER
        self._add_hole(spec, spec.worldbody.add_body(name="hole", pos=mouth))
        spec.option.cone = (
            mujoco.mjtCone.mjCONE_ELLIPTIC
        )  # friction is then alike in every direction
        spec.option.timestep = min(spec.option.timestep, _LONGEST_STEP_S)

    def attach(self, robot: ModelScene, period_s: float) -> None:
        model = robot.scene.model
        data = at_start(model)
        self._grasp = model.body("peg").pos.copy()
        self._mouth = data.body("hole").xpos.copy()
        link = data.xmat[model.body("peg").parentid[0]].reshape(3, 3)
        self._link_to_tool = link.T @ robot.kinematics.start_axes
        x, y, z = self._mouth.tolist()
        self.cameras = {"hole": Camera((x, y, z + self.gap / 2), 11 * self.diameter, 150.0, -25.0)}

    def complete(self, seen: Fields) -> None:
        end = seen["tip_position"]
        if "peg_position" in seen:
            slipped = (seen["peg_position"] - self._grasp) @ self._link_to_tool
            end = end + in_world(seen["tip_orientation"], slipped)
        seen["peg_from_hole"] = end - self._mouth
        if "hole_position" in seen:
            seen["peg_from_hole"] = end - seen["hole_position"]

    def _check(self, spec: mujoco.MjSpec) -> None:
        for name in ("peg", "hole"):
            if spec.body(name) or spec.geom(name):
                raise UserError(
                    f"the model has a '{name}' already; rename it, or leave out PegAndHole"
                )
        sizes = self.diameter, self.clearance, self.gap, self.length - self.depth
        if min(sizes) <= 0 or not 0 <= self.chamfer < self.depth:
            raise UserError(
                "PegAndHole needs a diameter, clearance and gap above 0, a peg longer than the "
                "hole is deep, and a chamfer less than that depth"
            )
        if self.at is not None and len(self.at) != 3:
            raise UserError(f"the hole's place must be [x, y, z], not {list(self.at)}")

    def _add_hole(self, spec: mujoco.MjSpec, hole: mujoco.MjsBody) -> None:
        """MuJoCo collides convex shapes alone, so the socket is a ring of wedges on a floor."""
        inner = (self.diameter + self.clearance) / 2
        outer = inner + max(1.5 * self.diameter, 0.012)
        slant = np.tan(np.pi / _WALLS)
        outline = [(inner, -self.depth), (outer, -self.depth), (outer, 0.0)]
        outline += [(inner + self.chamfer, 0.0), (inner, -self.chamfer)]
        corners = [(out, side * out * slant, up) for out, up in outline for side in (-1, 1)]
        spec.add_mesh(name="hole_wall", uservert=np.ravel(corners))
        for number in range(_WALLS):
            half = np.pi * number / _WALLS
            turned = [np.cos(half), 0, 0, np.sin(half)]
            shape = {"type": mujoco.mjtGeom.mjGEOM_MESH, "meshname": "hole_wall", "quat": turned}
            self._add_geom(hole, f"hole_wall_{number}", [0.45, 0.55, 0.7, 0.55], **shape)
        floor = {"size": [outer, outer, 0.005], "pos": [0, 0, -self.depth - 0.005]}
        self._add_geom(
            hole, "hole_floor", [0.3, 0.35, 0.45, 1], type=mujoco.mjtGeom.mjGEOM_BOX, **floor
        )

    def _add_geom(
        self, body: mujoco.MjsBody, name: str, rgba: list[float], **shape: object
    ) -> None:
        touches = {"contype": 0, "conaffinity": _ONLY_EACH_OTHER, "condim": 3, "margin": 0}
        geom = body.add_geom(name=name, rgba=rgba, group=0, **touches, **_CONTACT, **shape)
        geom.material = ""
