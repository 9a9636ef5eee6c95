"""The simulated link and readings, against hand calculations and a second implementation."""

import mujoco
import numpy as np
import pytest

from residual_rl.core.controller import Controller
from tests.support import constant, experiment, read, started

SIDEWAYS = np.array([[0.0, 0.4, 0.0, 0.0]])
PAN = "robot0:shoulder_pan_joint"


@pytest.mark.parametrize("ramped", [0, 1])
def test_a_step_of_the_drives_is_that_of_plain_mujoco(ramped):
    env = started(experiment("reach", {"ramp": constant("target_ramp", ramped)}))
    model, data = env.engine.model, mujoco.MjData(env.engine.model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    reach = 0.01 * np.array([joint.max_speed for joint in env.joints.joints])
    for _ in range(6):
        env.step(SIDEWAYS)
        began, target = data.qpos[:7].copy(), env.joints.sent[0]
        for share in (0.125, 0.375, 0.625, 0.875):
            wanted = began + share * (target - began) if ramped else target
            data.ctrl += np.clip(wanted - data.ctrl, -reach, reach)
            mujoco.mj_step(model, data)
    np.testing.assert_allclose(env.engine.positions[0], data.qpos, atol=1e-9)


@pytest.mark.parametrize(("stiffness", "lag"), [(1.0, 1.0), (4.0, 1.0), (1.0, 2.0)])
def test_a_servo_trails_a_steady_motion_by_its_damping_over_its_stiffness(stiffness, lag):
    terms = {"s": constant("servo_stiffness", stiffness), "l": constant("servo_lag", lag)}
    env, angles = started(experiment("reach", terms)), []
    for _ in range(16):
        env.step(SIDEWAYS / 2)
        angles.append(env.engine.joint_position([PAN]).item())
    speed = (angles[-1] - angles[-2]) / 0.04
    behind_s = (env.joints.sent[0, 0] - angles[-1]) / speed
    # A target is held for a period, so it is half a period newer than a steady motion would be.
    assert behind_s == pytest.approx(420 / 9000 * lag / stiffness**0.5 - 0.017, abs=0.008)


def test_a_trackers_noise_shows_in_the_velocity_of_an_object_at_rest():
    noisy = {"noise": constant("sensor_noise", 0.002, "object_position")}
    env = started(experiment("push", noisy), 400)
    assert not read(env, "object_velocity", "observation").any()
    for _ in range(3):
        env.step(np.zeros((400, 4)))
    assert read(env, "object_velocity", "observation").std() == pytest.approx(0.0028, rel=0.1)
    assert read(env, "object_velocity").std() < 2e-4


def test_latency_leaves_the_hand_its_speed():
    travelled = []
    for steps in (0, 2):
        env = started(experiment("reach", {"late": constant("target_delay", steps)}))
        path = [(env.step(SIDEWAYS), read(env, "grip_position.y").item())[1] for _ in range(14)]
        travelled.append(path[-1] - path[-5])
    assert travelled == pytest.approx([4 * 0.01] * 2, rel=0.05)


def test_each_joint_gets_a_servo_of_its_own():
    spread = {"distribution": "log_uniform", "low": 0.5, "high": 2.0}
    terms = {name: {"parameter": name, **spread} for name in ("joint_stiffness", "joint_lag")}
    env = started(experiment("reach", terms), 3)
    stiffness, lag = (env.parameters[:, env.parameter_layout[name]] for name in terms)
    assert len(np.unique(lag)) == 3 * 7
    nominal = env.engine.model.actuator_biasprm[:7]
    drawn = env.engine.parameter("actuator_biasprm")[:, :7]
    np.testing.assert_allclose(drawn[..., 1], nominal[:, 1] * stiffness)
    np.testing.assert_allclose(drawn[..., 2], nominal[:, 2] * lag * stiffness**0.5)


def test_a_lag_ratio_runs_evenly_from_the_first_joint_to_the_last():
    env = started(experiment("reach", {"ratio": constant("lag_ratio", 64.0)}))
    damping = env.engine.parameter("actuator_biasprm")[0, :7, 2]
    factors = damping / env.engine.model.actuator_biasprm[:7, 2]
    np.testing.assert_allclose(factors, [8, 4, 2, 1, 1 / 2, 1 / 4, 1 / 8])


@pytest.mark.parametrize("arm", ["servos", "mocap"])
def test_a_slow_gripper_opens_at_its_share_of_the_stated_speed(arm):
    env = started(experiment("pick_and_place", {"slow": constant("gripper_speed", 0.25)}, arm=arm))
    opening = np.array([[0.0, 0.0, 0.0, 1.0]])
    path = [(env.step(opening), read(env, "finger_position")[0, 0])[1] for _ in range(16)]
    assert (path[-1] - path[-6]) / (5 * 0.04) == pytest.approx(0.25 * 0.2, rel=0.05)


def test_slow_servos_keep_to_their_share_of_the_stated_speeds():
    env = started(experiment("reach", {"slow": constant("servo_speed", 0.05)}))
    for _ in range(8):
        before = env.drives.set_points.copy()
        env.step(SIDEWAYS)
    stated = np.array([joint.max_speed for joint in env.joints.joints])
    assert (abs(env.drives.set_points - before) / (0.04 * stated)).max() == pytest.approx(0.05)


def test_a_weak_gripper_presses_with_its_share_of_the_force():
    forces = []
    for share in (1.0, 0.4):
        env = started(experiment("pick_and_place", {"weak": constant("gripper_force", share)}))
        model = env.engine._batch.get_model(0)
        data = mujoco.MjData(model)
        data.ctrl[model.actuator("left_finger").id] = 0.05
        mujoco.mj_forward(model, data)
        forces.append(data.joint("left_finger").qfrc_actuator.item())
    assert forces[0] > 0 and forces[1] == pytest.approx(0.4 * forces[0])


def test_a_stiff_arm_pushes_the_block_no_faster_than_at_a_fine_step():
    stiff = {"s": constant("servo_stiffness", 4.0), "f": constant("friction", 0.1, "object_table")}
    fastest = []
    for step_s in (0.01, 0.002):
        pushing = experiment("push", stiff, physics_step_s=step_s)
        env = started(pushing, 24)
        base = Controller(pushing.base_controller_spec(), 24)
        path = []
        for _ in range(22):
            env.step(base(env.observation).command)
            path.append(read(env, "object_position")[:, :2])
        fastest.append(np.linalg.norm(np.diff(path, axis=0), axis=2).max(axis=0).mean())
    assert fastest[0] == pytest.approx(fastest[1], rel=0.15)
