"""The collision checks of one robot, in terms of its wiring's outputs."""

from collections.abc import Callable

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.deploy.collision.anatomy import Anatomy
from residual_rl.deploy.collision.commands import CommandCheck
from residual_rl.deploy.collision.measuring import solids_of
from residual_rl.deploy.collision.way_home import WayHome
from residual_rl.deploy.encoders import Encoders
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.hazards import MotionFault
from residual_rl.deploy.reflexes import LOOK_AHEAD_STEPS
from residual_rl.deploy.wiring import Wiring
from residual_rl.robot.solids import Solids
from residual_rl.storage.manifest import Manifest


class CollisionGuard:
    """Positions follow `wiring.joints`. Outputs are the wiring's."""

    def __init__(self, wiring: Wiring, manifest: Manifest, guards: GuardSettings) -> None:
        self._wiring = wiring
        self._workspace = guards.workspace
        self._outputs = wiring.position_outputs
        self._joints = wiring.position_joints
        start = np.array([joint.start for joint in wiring.joints])
        self._scenes = [
            (
                solids.when,
                CommandCheck(
                    Anatomy(solids, wiring.joints), start, _is_for_contact(wiring), guards
                ),
                WayHome(solids, wiring.joints, guards.workspace),
            )
            for solids in _solids(wiring, manifest)
        ]
        _, self._commands, self._way_home = self._scenes[0]

    @property
    def fingers(self) -> Array:
        """The places among the outputs of the joints that are a hand's own."""
        return self._outputs[self._way_home.fingers[self._joints]]

    def begin(self) -> None:
        """Take the scene of the episode that the wiring has drawn."""
        memory = self._wiring.memory
        for when, commands, way_home in self._scenes:
            if all(memory[name].item() == value for name, value in when.items()):
                self._commands = commands
                self._way_home = way_home

    def limit(
        self, outputs: Array, positions: Array, limited: Callable[[Array], Array], fired: list[str]
    ) -> Array:
        """Return outputs that hit nothing. `limited` applies the other guards to changed ones."""

        def within_limits(pose: Array) -> Array:
            return self._pose(limited(self._with_pose(outputs, pose)), positions)

        last = self._pose(self._wiring.limiter.last, positions)
        pose = self._commands.limit(last, self._pose(outputs, positions), within_limits, fired)
        return self._with_pose(outputs, pose)

    def check_torques(self, encoders: Encoders) -> None:
        """Raise a `MotionFault` if joints under torque are about to carry a link into something."""
        ahead_s = LOOK_AHEAD_STEPS * self._wiring.spec.control_period_s
        ahead = encoders.positions + ahead_s * encoders.velocities
        pair = self._commands.about_to_hit(encoders.positions, ahead)
        if pair:
            raise MotionFault(
                f"{pair} are about to collide under torque control. Check the torques, or name "
                "one of the two in guards.may_touch if the task is for that contact"
            )

    def way(
        self, first: Array, last: Array, positions: Array, leaves: Callable[[Array], bool]
    ) -> list[Array]:
        """Return the corners of a way between two outputs, after `first`, or raise a `UserError`.

        `leaves` says whether outputs take the hand out of the user's workspace.
        """
        limiter = self._wiring.limiter
        ends = np.array([self._pose(o, positions) for o in (first, last)])
        limits = np.sort(ends, axis=0)
        free = ~self._way_home.fingers[self._joints]
        joints = self._joints[free]
        outputs = self._outputs[free]
        limits[0, joints] = np.maximum(limiter.low[outputs], limits[0, joints] - np.pi)
        limits[1, joints] = np.minimum(limiter.high[outputs], limits[1, joints] + np.pi)
        is_bounded = bool(self._workspace.boxes or self._workspace.planes)

        def is_allowed(pose: Array) -> bool:
            return not (is_bounded and leaves(self._with_pose(last, pose)))

        return [self._with_pose(last, p) for p in self._way_home.find(ends, limits, is_allowed)[1:]]

    def _pose(self, outputs: Array, positions: Array) -> Array:
        pose = positions.copy()
        pose[self._joints] = outputs[self._outputs]
        return pose

    def _with_pose(self, outputs: Array, pose: Array) -> Array:
        changed = outputs.copy()
        changed[self._outputs] = pose[self._joints]
        return changed


def _is_for_contact(wiring: Wiring) -> bool:
    """A task is about contact if it has something to move, or feels a force."""
    rig = wiring.rig
    feels = "N" in wiring.spec.observation.units.values()
    return bool(rig.objects) or len(rig.driven) < len(rig.joints) or feels


def _solids(wiring: Wiring, manifest: Manifest) -> tuple[Solids, ...]:
    """The model comes first, since a rollout's own `env` settings may change the scene."""
    try:
        return solids_of(wiring.task, wiring.rig)
    except (
        UserError
    ) as error:  # a robot's computer may lack the package with a shipped arm's shapes
        if manifest.solids:
            return manifest.solids
        raise UserError(
            f"the collision check needs the robot's shapes, but {error}. Or export the run again, "
            "so that the bundle carries them"
        ) from None
