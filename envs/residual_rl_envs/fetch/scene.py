"""Builds the MuJoCo scene of a Fetch task, lean or full."""

import copy

import mujoco
import numpy as np

from residual_rl.core.rotations import matrix_from_quaternion, small_turn
from residual_rl.robot.kinematics import REACHING, ToolPose
from residual_rl.sim.scene import Camera, Scene
from residual_rl_envs.fetch.full_model import POINTING_DOWN, full_model
from residual_rl_envs.fetch.joints import ARM
from residual_rl_envs.fetch.lean_model import lean_model, lean_source
from residual_rl_envs.fetch.setups import TABLE_TOP, Arm, Setup, mirror_plane_y

# Of the steps that the lean hand is fitted for, the nearest to PyBullet's own 1/240 s.
_BULLET_STEP_S = 0.005


def fetch_scene(
    setup: Setup, arm: Arm, engine: str, step_s: float | None, goal_radius: float
) -> Scene:
    """Return a Fetch task's scene, with its cameras.

    Args:
        setup: what stands in front of the robot.
        arm: what moves the hand.
        engine: "reference" for the whole robot; any other for the lean model.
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
        return Scene(full_model(setup, arm), cameras, goal_radius)
    step_s = step_s or (_BULLET_STEP_S if engine == "bullet" else setup.lean_step_s)
    return Scene(
        lean_model(setup, step_s, arm),
        cameras,
        goal_radius,
        _WholeRobot(setup, arm),
        lean_source(setup, step_s, arm),
        policy_cameras={
            name: Camera((x + 0.04, mirror_plane_y(arm), TABLE_TOP), 0.62, azimuth, -38)
            for name, azimuth in (("facing", 180), ("head", 0))
        },
        backdrop=("table", "floor"),
    )


class _WholeRobot:
    """Poses the whole robot around the lean model's hand, for the camera only."""

    def __init__(self, setup: Setup, arm: Arm) -> None:
        self._setup = setup
        self._arm = arm
        self._posed: tuple[mujoco.MjModel, mujoco.MjData] | None = None

    def __call__(
        self, lean: mujoco.MjModel, state: mujoco.MjData
    ) -> tuple[mujoco.MjModel, mujoco.MjData]:
        if self._posed is None:
            model = copy.copy(full_model(self._setup, self._arm))
            self._posed = model, mujoco.MjData(model)
        model, data = self._posed
        mujoco.mj_resetDataKeyframe(model, data, 0)
        for name in (lean.joint(index).name for index in range(lean.njnt)):
            if not name.startswith("hand_"):
                data.joint(name).qpos = state.joint(name).qpos
        if self._setup.object is not None:
            model.geom("object").size = lean.geom("object").size
        if self._arm == "mocap":
            _reach_for(model, data, state.site("grip").xpos)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        return model, data


def _reach_for(model: mujoco.MjModel, data: mujoco.MjData, target: np.ndarray) -> None:
    """Bring the grip to `target`, pointing as far down as the arm's length allows."""
    joints = [model.joint(joint.simulated) for joint in ARM]
    angles = [joint.qposadr[0] for joint in joints]
    dofs = [joint.dofadr[0] for joint in joints]
    grip = data.site("grip")
    jacobian = np.zeros((2, 3, model.nv))
    down = matrix_from_quaternion(POINTING_DOWN)
    for _ in range(30):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_jacSite(model, data, *jacobian, grip.id)
        axes = grip.xmat.reshape(1, 3, 3)
        hand = ToolPose(grip.xpos[None], axes, *jacobian[:, None, :, dofs].mT)
        turn = small_turn(down @ axes.mT)
        step = hand.joint_step(target - hand.position, turn, np.ones(len(ARM)), REACHING)
        data.qpos[angles] += step[0]
