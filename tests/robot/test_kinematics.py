"""An arm's kinematics and its hand's steps, against MuJoCo."""

import mujoco
import numpy as np
import pytest

from residual_rl.core.arrays import direction
from residual_rl.core.rotations import matrix_from_quaternion
from residual_rl.robot.actions import HandSteps
from residual_rl.robot.kinematics import REACHING, SerialChain, arm_kinematics
from tests.support import experiment, read, started

STILL = np.zeros((1, 3))


def start_of(rig):
    return np.array([[joint.start for joint in rig.joints[:7]]])


@pytest.mark.parametrize("name", ["push", "door"])
def test_the_arms_kinematics_agree_with_mujoco_and_one_step_nearly_arrives(name):
    task = experiment(name).task
    rig, model = task.rig(), task.scene("mujoco").model
    arm, data, jacobian = arm_kinematics(rig), mujoco.MjData(model), np.zeros((2, 3, model.nv))
    joints = [model.joint(joint.simulated) for joint in rig.joints[:7]]
    angles = start_of(rig) + np.random.default_rng(0).uniform(-0.2, 0.2, 7)
    data.qpos[[j.qposadr[0] for j in joints]] = angles
    mujoco.mj_forward(model, data)
    hand, grip = arm.tool(angles), data.site("grip")
    np.testing.assert_allclose(hand.position[0], grip.xpos, atol=1e-9)
    np.testing.assert_allclose(hand.axes.ravel(), grip.xmat, atol=1e-9)
    mujoco.mj_jacSite(model, data, *jacobian, grip.id)
    ours = np.array([hand.linear[0].T, hand.angular[0].T])
    np.testing.assert_allclose(ours, jacobian[..., [j.dofadr[0] for j in joints]], atol=1e-9)
    move = np.array([[-0.02, 0.02, 0.01]])
    reached = arm.tool(angles + hand.joint_step(move, STILL, np.ones(7), REACHING))
    np.testing.assert_allclose(reached.position, hand.position + move, atol=0.003)


def test_at_the_end_of_its_reach_the_hand_tilts_and_keeps_to_its_path():
    env, goal = started(experiment("reach", {})), np.array([1.6, 0.75, 0.52])
    down = env.engine.motion("grip").quaternion.copy()  # pointing so, it reaches x = 1.51
    for _ in range(40):
        env.step(np.pad(20 * (goal - read(env, "grip_position")), ((0, 0), (0, 1))))
    np.testing.assert_allclose(read(env, "grip_position")[0], goal, atol=0.015)
    assert 0.05 < np.abs(env.engine.motion("grip").quaternion - down).max() < 0.45


@pytest.mark.parametrize(
    ("lead", "expected"), [({"lead_m": 0.03}, 0.03), ({"lead_steps": 4}, 0.02)]
)
def test_a_blocked_hands_target_stops_at_its_lead(lead, expected):
    rig = experiment().task.rig()
    arm, targets = arm_kinematics(rig), start_of(rig)
    steps, hand = HandSteps(arm, np.ones(7), **lead), arm.tool(targets).position
    for _ in range(20):
        targets = targets + steps.joint_step(targets, hand, np.array([[0, 0.005, 0]]), STILL)
    np.testing.assert_allclose(arm.tool(targets).position - hand, [[0, expected, 0]], atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_any_chain_of_hinges_and_slides_agrees_with_mujoco_and_with_itself_alone(seed):
    random = np.random.default_rng(seed)
    count = seed % 9
    hinges = random.random(count) < 0.7
    axes = direction(random.normal(size=(count, 3)))
    points = random.normal(size=(count + 1, 3))
    tip_turn = direction(random.normal(size=4))
    spec = mujoco.MjSpec()
    body = spec.worldbody
    for hinge, axis, anchor in zip(hinges, axes, points[:-1], strict=True):
        body = body.add_body()
        body.add_geom(size=[0.1, 0, 0])
        kind = mujoco.mjtJoint.mjJNT_HINGE if hinge else mujoco.mjtJoint.mjJNT_SLIDE
        body.add_joint(type=kind, axis=axis, pos=anchor)
    body.add_site(pos=points[-1], quat=tip_turn)
    model = spec.compile()
    data = mujoco.MjData(model)
    chain = SerialChain(axes, points, hinges, matrix_from_quaternion(tip_turn))
    moved = random.uniform(-4, 4, (11, count))
    together = chain(moved)
    for row, positions in enumerate(moved):
        data.qpos[:] = positions
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        jacobians = np.zeros((2, 3, count))
        mujoco.mj_jacSite(model, data, *jacobians, 0)
        expected = [data.site_xpos[0], data.site_xmat.reshape(3, 3), *jacobians.mT]
        for ours, alone, theirs in zip(together, chain(positions[None]), expected, strict=True):
            np.testing.assert_allclose(ours[row], theirs, atol=1e-9)
            np.testing.assert_array_equal(ours[row], alone[0])
