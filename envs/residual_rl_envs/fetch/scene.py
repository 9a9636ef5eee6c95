"""Builds the MuJoCo scene of a Fetch task, lean or full."""

import copy

import mujoco
import numpy as np

from residual_rl.sim.scene import Camera, Scene
from residual_rl_envs.fetch.full_model import ARM_JOINTS, POINTING_DOWN, full_model
from residual_rl_envs.fetch.lean_model import lean_model, lean_source
from residual_rl_envs.fetch.setups import MIRROR_PLANE_Y, TABLE_TOP, Setup

# Of the steps that the lean hand is fitted for, the nearest to PyBullet's own 1/240 s.
_BULLET_STEP_S = 0.005


def fetch_scene(setup: Setup, engine: str, step_s: float | None, goal_radius: float) -> Scene:
    """Return a Fetch task's scene, with its cameras.

    Args:
        setup: what stands in front of the robot.
        engine: "reference" for the whole robot; any other for the hand alone.
        step_s: the lean model's physics step in seconds, or None for the default.
        goal_radius: of the goal's marker in videos, in metres.
    """
    x, y = setup.table_center
    size = 0.55 + 1.5 * setup.table_half_size[0]
    height = TABLE_TOP + 0.06 + 0.4 * setup.start_height
    cameras = {
        "angled": Camera((x, y, height), size, 140, -28),
        "front": Camera((x, y, height), size, 180, -25),
        "side": Camera((x, y, height), size, 90, -15),
        "top": Camera((x, y, TABLE_TOP), size, 180, -75),
    }
    if engine == "reference":
        return Scene(full_model(setup), cameras, goal_radius)
    step_s = step_s or (_BULLET_STEP_S if engine == "bullet" else setup.lean_step_s)
    return Scene(
        lean_model(setup, step_s),
        cameras,
        goal_radius,
        _Arm(setup),
        lean_source(setup, step_s),
        policy_cameras={
            name: Camera((x + 0.04, MIRROR_PLANE_Y, TABLE_TOP), 0.62, azimuth, -38)
            for name, azimuth in (("facing", 180), ("head", 0))
        },
        backdrop=("table", "floor"),
    )


class _Arm:
    """Poses the whole robot around the lean model's hand, for the camera only."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._posed: tuple[mujoco.MjModel, mujoco.MjData] | None = None

    def __call__(
        self, lean: mujoco.MjModel, state: mujoco.MjData
    ) -> tuple[mujoco.MjModel, mujoco.MjData]:
        if self._posed is None:
            model = copy.copy(full_model(self._setup))
            self._posed = model, mujoco.MjData(model)
        model, data = self._posed
        mujoco.mj_resetDataKeyframe(model, data, 0)
        for name in (lean.joint(index).name for index in range(lean.njnt)):
            if not name.startswith("hand_"):
                data.joint(name).qpos = state.joint(name).qpos
        if self._setup.object is not None:
            model.geom("object").size = lean.geom("object").size
        _reach_for(model, data, state.site("grip").xpos)
        mujoco.mj_camlight(model, data)
        return model, data


def _reach_for(model: mujoco.MjModel, data: mujoco.MjData, target: np.ndarray) -> None:
    """Damped least-squares inverse kinematics. Position counts for more than orientation."""
    joints = [model.joint(f"robot0:{name}_joint") for name in ARM_JOINTS]
    angles, dofs = [j.qposadr[0] for j in joints], [j.dofadr[0] for j in joints]
    grip, weights = data.site("grip"), np.repeat([1.0, 0.05], 3)
    jacobian, turn, inverse, difference = np.zeros((6, model.nv)), np.zeros(3), *np.zeros((2, 4))
    for _ in range(30):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], grip.id)
        mujoco.mju_negQuat(inverse, data.body("robot0:gripper_link").xquat)
        mujoco.mju_mulQuat(difference, POINTING_DOWN, inverse)
        mujoco.mju_quat2Vel(turn, difference, 1.0)
        error = weights * np.r_[target - grip.xpos, turn]
        arm = weights[:, None] * jacobian[:, dofs]
        data.qpos[angles] += arm.T @ np.linalg.solve(arm @ arm.T + 1e-3 * np.eye(6), error)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
