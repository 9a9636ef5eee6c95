"""Each part, against statics that can be done by hand."""

import dataclasses
import functools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from residual_rl import UserError
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.wiring import JointWiring
from residual_rl.sim.rendering import Renderer
from residual_rl.toolkit import parts
from residual_rl_envs.insert import Insert
from tests.support import constant, read
from tests.toolkit.support import begun, gantry, hold

PRESSED = [0, 0, -0.054, 0.01]  # 4 mm past the touch, on a servo of 3000 N/m: 12 N


def test_every_sensor_of_the_model_is_a_field_that_reads_the_statics(tmp_path):
    contact = functools.partial(parts.ContactForce, "push", "ball", "plate")
    env = begun(gantry(tmp_path, parts.Wrench, contact, model_sensors=("all", "force", "twist")))
    np.testing.assert_allclose(read(env, "force"), 0, atol=1e-3)  # the tool's weight is zeroed
    hold(env, 40, position=PRESSED)
    expected = {
        **dict.fromkeys(("force", "wrist_force", "tip_force", "push"), (0, 0, 12)),
        **dict.fromkeys(("twist", "wrist_moment"), (0, -0.03 * 12, 0)),
        "tip_moment": [0, 0, 0],
        "imu_acc": [0, 0, 9.81],
        "sensor_2": [0, 0, 0],
        "pad": [12],
        "effort": [-12],
        "joint_position_sensor": [-0.05],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(read(env, name)[0], values, rtol=0.05, atol=1e-3, err_msg=name)
    inputs = env.task.rig().sensor_inputs
    assert {
        "force.z": "N",
        "moment.y": "N m",
        "gyro.x": "rad/s",
        "force.up": "N",
    }.items() <= inputs.items()


def test_a_sensor_has_noise_bias_and_delay_unless_only_the_simulator_knows_it(tmp_path):
    task = gantry(tmp_path, model_sensors=("force", "pad"), simulator_only=("pad",))
    late = {
        "late": constant("sensor_delay", 2, "force"),
        "off": constant("sensor_bias", 1, "force"),
    }
    env, truths = begun(task, late), []
    for _ in range(12):
        hold(env, 1, position=PRESSED)
        truths.append(read(env, "force"))
    np.testing.assert_allclose(read(env, "force", "observation"), truths[-3] + 1)
    assert read(env, "pad") > 5 and read(env, "pad", "observation") == 0
    assert "pad" in task.unobservable and "pad" not in task.rig().sensor_inputs


@pytest.mark.parametrize("spring", [parts.Impedance, parts.Admittance])
@pytest.mark.parametrize("stiffness", [300, 900])
def test_a_spring_presses_with_its_stiffness_times_its_stretch(tmp_path, spring, stiffness):
    env = begun(gantry(tmp_path, parts.Wrench, spring))
    hold(env, 250, target=[0.05, -0.01, 0.0], stiffness=stiffness)  # the ball stops 0.01 short
    np.testing.assert_allclose(
        read(env, "tip_force")[0], [0, 0, 0.01 * stiffness], rtol=0.03, atol=0.05
    )
    np.testing.assert_allclose(read(env, "tip_position")[0], [0.05, -0.01, 0.01], atol=5e-4)


def test_pose_steps_add_up_on_an_arm(tmp_path):
    task = gantry(tmp_path, parts.PoseSteps, functools.partial(parts.BodyPose, "gripper"))
    env = begun(dataclasses.replace(task, model=str(Insert._folder / Insert.model)))
    before = (
        read(env, "tip_position"),
        Rotation.from_quat(read(env, "gripper_orientation"), scalar_first=True),
    )
    hold(env, 10, move=[0.004, -0.002, 0.003], turn=[0, 0.01, 0.02])
    hold(env, 20)
    np.testing.assert_allclose(
        read(env, "tip_position") - before[0], [[0.04, -0.02, 0.03]], atol=1e-3
    )
    for name in ("gripper_orientation", "tip_orientation"):  # the simulator's, and our kinematics'
        turned = Rotation.from_quat(read(env, name), scalar_first=True) * before[1].inv()
        np.testing.assert_allclose(turned.as_rotvec(), [[0, 0.1, 0.2]], atol=3e-3)


def test_velocities_move_joints_and_do_not_wind_up_against_the_plate(tmp_path):
    env = begun(gantry(tmp_path, parts.Gripper, parts.Wrench, control="velocity"))
    assert env.spec.action.entries == [
        "velocity.across",
        "velocity.along",
        "velocity.up",
        "gripper",
    ]
    hold(env, 50, velocity=[0.05, 0, -0.2], gripper=0.75)
    hold(env, 10, gripper=0.75)
    np.testing.assert_allclose(read(env, "joint_position")[0, [0, 3]], [0.1, 0.03], atol=1e-3)
    assert read(env, "wrist_force")[0, 2] == pytest.approx(3000 * 0.25 * 0.2, rel=0.03)


def test_a_pose_goal_has_an_orientation(tmp_path):
    env = begun(gantry(tmp_path, parts.PoseGoal, goal=[0.1, 0, 0.2, 0, 1, 0, 0]))
    assert read(env, "desired_orientation").tolist() == [[0, 1, 0, 0]]
    np.testing.assert_allclose(read(env, "achieved_goal"), [[0.03, 0, 0.06]])
    with pytest.raises(ValueError, match=r"\(episodes, 7\) for a PoseGoal"):
        begun(gantry(tmp_path, parts.PoseGoal))


def test_a_misplaced_body_moves_in_the_physics_but_not_in_the_reading(tmp_path):
    task = gantry(tmp_path, functools.partial(parts.Misplaced, "plate"), parts.Wrench)
    env = begun(task, {"high": constant("plate_height", 0.002)})
    hold(env, 40, position=PRESSED)
    assert read(env, "wrist_force")[0, 2] == pytest.approx(18, rel=0.05)
    assert read(env, "plate_position")[0, 2] == 0.002
    assert not read(env, "plate_position", "observation").any()


def test_a_robots_inputs_give_the_observation_that_the_simulator_gave():
    task = Insert()
    env, rig = begun(task), task.rig()
    hold(env, 40, target=env.spec.idle_action[:3] - [0.004, 0, 0.015])
    values = {
        n: v for s in rig.sensors for n, v in zip(s.inputs, s.read(env.engine)[0], strict=True)
    }
    for kind in ("position", "velocity"):
        names = (f"{kind}.{joint.name}" for joint in rig.joints)
        values |= zip(names, read(env, f"joint_{kind}")[0], strict=True)
    wiring = JointWiring(task, rig, None, task.spec.action_half_range, GuardSettings())
    wiring.memory = env._memory
    observation = wiring.observe(values, 0.04)
    assert read(env, "tip_force")[0, 2] > 1
    np.testing.assert_allclose(observation, env.truth, atol=1e-9)


def test_an_episode_does_not_depend_on_when_its_neighbours_start(tmp_path):
    late = {"late": constant("target_delay", 1)}
    task = gantry(tmp_path, parts.Wrench, parts.Admittance)
    calm, busy = begun(task, late, 2), begun(task, late, 2)
    for step in range(6):
        busy.reset(np.array([False, True]), np.array([step], dtype=np.uint64))
        for env in (calm, busy):
            hold(env, 1, target=[0.1, 0, 0.1])
    np.testing.assert_array_equal(calm.truth[0], busy.truth[0])


def test_a_video_can_use_the_models_camera_or_follow_a_body(tmp_path, opengl):
    env, frames = begun(gantry(tmp_path)), {}
    for camera in ("ceiling", "carriage"):
        renderer = Renderer(env, 96, 96, camera)
        hold(env, 20, position=[0, 0, 0.3, 0.01])
        first = renderer.frame(0)
        hold(env, 20, position=[0.1, 0, 0.3, 0.01])
        middle = np.s_[44:52, 44:52]
        frames[camera] = np.abs(first[middle].astype(int) - renderer.frame(0)[middle]).mean()
        renderer.close()
    assert frames["carriage"] < 1 < frames["ceiling"]


@pytest.mark.parametrize(
    ("listed", "options", "message"),
    [
        ([parts.Admittance], {}, "Admittance needs a Wrench"),
        ([parts.PoseSteps, parts.JointPositions], {}, "drive 'across'"),
        ([lambda: parts.Wrench], {}, "must list parts"),
        ([lambda: parts.Wrench("rist")], {}, "wrist"),
        ([lambda: parts.Misplaced("carriage")], {}, "no joint"),
        ([lambda: parts.ContactForce("f", "bal")], {}, "ball"),
        ([parts.Gripper], {"control": "torque"}, "leave out Gripper"),
        ([parts.FloatingBase], {}, "cannot float"),
        ([lambda: parts.PegAndHole(at=(5, 0, 0))], {}, "cannot point its tool"),
        ([], {"model_sensors": ("forse",)}, "force"),
        ([], {"simulator_only": ("tip_position",)}, "measured field"),
        ([lambda: parts.Wrench("pad"), parts.FloatingBase], {}, "needs a fixed base"),
    ],
)
def test_parts_that_do_not_fit_are_refused_by_name(tmp_path, listed, options, message):
    with pytest.raises(UserError, match=message):
        assert gantry(tmp_path, *listed, **options).spec


def test_all_sensors_holds_no_clean_copy_of_the_wrench(tmp_path):
    names = gantry(tmp_path, parts.Wrench, model_sensors=("all",)).spec.observation.names
    assert "pad" in names and "wrist_force" in names and not {"force", "twist"} & set(names)


def test_a_part_need_not_be_hashable(tmp_path):
    task = gantry(tmp_path, lambda: parts.PegAndHole(at=[0.1, 0.1, 0.05]))
    np.testing.assert_allclose(read(begun(task), "tip_position"), [[0.1, 0.1, 0.06]], atol=2e-4)


def test_a_released_task_keeps_its_own_names_and_a_single_goal(tmp_path):
    task = gantry(tmp_path)

    @dataclasses.dataclass(frozen=True)
    class Old(type(task)):
        def draw_goal(self, draws):
            return np.array([0.1, 0.0, 0.2])

        def objective(self, truth):
            return np.ones(len(truth))

        sensors = failures = reward_of = objective

    env = begun(Old(model=task.model), count=2)
    assert (
        hold(env, 1).reward.tolist() == [1, 1]
        and read(env, "desired_goal.z").tolist() == [[0.2]] * 2
    )
