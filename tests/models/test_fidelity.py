"""The model that is simulated is the user's, and every guess is said."""

import mujoco
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from residual_rl import UserError, api
from residual_rl.models import joints
from residual_rl.models.loading import load_model
from residual_rl.models.scene_building import build_scene
from residual_rl.models.urdf_spelling import _numbers
from tests.models.test_loading import held_at
from tests.support import INPUTS, ROBOTS

MODELS = INPUTS / "models"


@pytest.fixture
def loaded(tmp_path):
    """Load an input with some text replaced. Return what `new` would save, and would say."""

    def load(name, *changes, **options):
        path = MODELS / name
        if changes:
            text = path.read_text()
            for old, new in changes:
                assert old in text
                text = text.replace(old, new)
            (path := tmp_path / name).write_text(text)
        robot = load_model(path, **options)
        robot.save(tmp_path / "model.xml")
        assert load_model(tmp_path / "model.xml").repairs == []
        return mujoco.MjModel.from_xml_path(str(tmp_path / "model.xml")), "\n".join(robot.repairs)

    return load


def at_start(model):
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    return data


def extents(model, body):
    """Of the body's last shape, a mesh, along the body's own axes."""
    geom = model.geom(model.body(body).geomadr[0] + model.body(body).geomnum[0] - 1)
    mesh, turn = model.mesh(geom.dataid[0]), np.zeros(9)
    mujoco.mju_quat2Mat(turn, geom.quat)
    corners = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
    return np.ptp(corners @ turn.reshape(3, 3).T, axis=0)


def test_an_arm_that_is_drawn_flat_starts_raised_with_its_elbow_bent_and_up(loaded):
    data = at_start(loaded("flat_six.urdf")[0])
    assert data.site("tip").xpos[2] > 0.3 and abs(data.joint("elbow").qpos[0]) >= 0.5
    assert data.joint("elbow").xanchor[2] > data.joint("lift").xanchor[2] + 0.2


@pytest.mark.parametrize(
    "changes",
    [
        [],
        [("tool0", "unnamed"), ("flange", "plate")],
        [('xyz="0.22 0 0"', 'xyz="0.9 0 0"')],
        [('xyz="0.22 0 0"', 'xyz="0.9 0 0"'), ("force_frame", "marker")],
    ],
)
def test_the_tip_is_the_tools_frame(loaded, changes):
    data = at_start(loaded("tool_frame.urdf", *changes)[0])
    assert np.linalg.norm(data.site("tip").xpos - data.joint("elbow").xanchor) == pytest.approx(
        0.35
    )


def test_a_tip_that_would_stand_still_goes_to_the_rim(loaded):
    model, said = loaded("endless.urdf", ('"revolute"', '"fixed"'), ('"0.25 0 0"', '"0 0 0"'))
    assert "the rim of" in said
    assert np.linalg.norm(at_start(model).site("tip").xpos[:2]) == pytest.approx(0.125 + 0.03)


def test_an_effort_of_minus_one_is_no_limit(loaded):
    model, said = loaded("effort_minus_one.urdf")
    assert not model.jnt_actfrclimited.any() and "no limit of force" in said


@pytest.mark.parametrize("limits", ['lower="0" upper="0"', 'lower="1" upper="-1"', 'upper="1e16"'])
def test_guessed_limits_are_named(loaded, limits):
    model, said = loaded("no_limits.urdf", ('lower="0" upper="0"', limits))
    assert "limits of -6.283 to 6.283 rad, which you should correct, for: lift, elbow" in said
    assert "2 rad/s for: lift, elbow" in said and model.jnt_limited.tolist() == [1, 0, 0]


def test_commands_keep_to_the_soft_limits_and_the_stops_stay(loaded, tmp_path):
    model, said = loaded("soft_limits.urdf")
    lift = build_scene(tmp_path / "model.xml", "position", 0.04).rig.joints[1]
    assert (lift.low, lift.high) == (-0.8, 1.2) and "soft limits, for: lift" in said
    assert model.joint("lift").range.tolist() == [-2, 2]


@pytest.mark.parametrize("name", ["zero_box.urdf", "zero_sphere.urdf"])
def test_a_shape_of_no_size_is_left_out(loaded, name):
    model, said = loaded(name)
    assert model.njnt == 3 and "no size, on: fore" in said


def test_a_collada_mesh_is_in_its_own_unit(loaded):
    np.testing.assert_allclose(
        extents(loaded("dae_collision.urdf")[0], "fore"), [0.2, 0.04, 0.06], 1e-4
    )


@pytest.mark.parametrize("kind", ["obj", "dae", "ply", "glb", "stl"])
def test_every_part_of_a_mesh_is_read(loaded, tmp_path, kind):
    boxes = [trimesh.creation.box([0.1, 0.2, 0.3]).apply_translation([x, 0, 0]) for x in (0, 1)]
    whole = trimesh.Scene(boxes) if kind in ("obj", "glb") else trimesh.util.concatenate(boxes)
    whole.export(tmp_path / f"parts.{kind}")
    model, _ = loaded("dae_collision.urdf", ("block.dae", f"parts.{kind}"))
    np.testing.assert_allclose(extents(model, "fore"), [1.1, 0.2, 0.3], 1e-4)


def test_slips_that_other_readers_pass_over_change_nothing(loaded):
    clean, _ = loaded("endless.urdf")
    model, said = loaded(
        "endless.urdf",
        ('xyz="0 0 0.3"', 'xyz="0, 0, 0.3" rpy="0 0 0 0"'),
        ('value="0.5"', 'value="0,5"'),
        ('<axis xyz="0 0 1"/>', '<axis xyz="0 0 1"/><axis xyz="1 0 0"/>'),
        ('"base"', '"world"'),
        ("</robot>\n", "</robot>\n\0"),
    )
    for part in ("body_pos", "body_mass", "jnt_axis"):
        np.testing.assert_array_equal(getattr(model, part), getattr(clean, part))
    assert 'value="0,5" as "0.5" in fore' in said and "several <axis> in: turn" in said


@given(
    st.lists(st.floats(-1e3, 1e3), min_size=3, max_size=3),
    st.sampled_from([(" ", "."), (", ", "."), (",", "."), (" ", ","), ("\n\t", ".")]),
)
def test_three_numbers_read_the_same_however_they_are_parted(numbers, marks):
    text = marks[0].join(repr(number).replace(".", marks[1]) for number in numbers)
    assert list(map(float, _numbers(text, "xyz"))) == numbers


def test_a_xacro_file_is_expanded_with_its_packages_and_arguments(loaded, tmp_path):
    start = '<robot name="endless" xmlns:xacro="http://www.ros.org/wiki/xacro">'
    (package := tmp_path / "parts-main").mkdir()
    (package / "package.xml").write_text("<package><name>parts</name></package>")
    (package / "sizes.xacro").write_text(
        f'{start}<xacro:property name="upper" value="0.2"/></robot>'
    )
    text = (MODELS / "endless.urdf").read_text().replace("0 0 0.3", "0 0 ${upper * $(arg times)}")
    include = '<xacro:include filename="$(find parts)/sizes.xacro"/>'
    (path := package / "arm.xacro").write_text(
        text.replace('<robot name="endless">', start + include)
    )
    assert loaded(path, xacro_args={"times": "2"})[0].body("fore").pos[2] == 0.4
    with pytest.raises(UserError, match=r"argument times.*xacro_args="):
        load_model(path)
    with pytest.raises(UserError, match="package 'parts' is missing"):
        load_model(path.rename(tmp_path / "arm.xacro"))


@pytest.mark.parametrize(
    "changes",
    [
        [],
        [('joint1="left_jaw" joint2="right_jaw"', 'joint1="right_jaw" joint2="left_jaw"')],
        [("</actuator>", '<position joint="right_jaw" kp="800" kv="20"/></actuator>')],
    ],
)
def test_tied_jaws_have_one_servo(loaded, changes):
    model, _ = loaded("own_servos.xml", *changes)
    assert model.nu == 4
    data = held_at(model, [*model.key_ctrl[0, :3], 0.035])
    for jaw in ("left_jaw", "right_jaw"):
        assert data.joint(jaw).qpos[0] == pytest.approx(0.035, abs=1e-3)


def test_a_tie_that_is_turned_round_means_the_same(loaded):
    model, _ = loaded("own_servos.xml", ('"right_jaw"/>', '"right_jaw" polycoef="0.01 2 0 0 0"/>'))
    assert joints.followers(model) == {4: (3, -0.005, 0.5)}


@pytest.mark.parametrize("name", ["actuator_sensors.xml", "servo_sensors.xml"])
def test_a_sensor_follows_its_actuator(loaded, name):
    model, said = loaded(name)
    assert model.nu == 3 and "lift_torque" in said
    assert model.actuator(model.sensor("lift_torque").objid[0]).name == "lift"


def test_new_servos_keep_the_force_limits_and_not_the_defaults_of_the_old_motors(loaded):
    defaults = '<motor gear="3" ctrllimited="true" ctrlrange="-0.1 0.1" forcerange="-5 5"/>'
    model, _ = loaded("actuator_sensors.xml", ("<default>", f"<default>{defaults}"))
    assert model.jnt_actfrcrange[:, 1].tolist() == [15] * 3
    np.testing.assert_allclose(held_at(model, [1, 0.5, -1]).qpos, [1, 0.5, -1], atol=0.02)


def test_an_mjcf_loads_without_its_visual_files_and_keeps_its_sensors_sites_and_cameras(loaded):
    assets = """<asset><mesh file="gone.obj"/><texture name="t" type="2d" file="gone.png"/>
        <material name="m" texture="t"/></asset><worldbody>"""
    parts = """<geom type="mesh" mesh="gone" conaffinity="0" material="m" mass="0"/>
        <site name="wrist" pos="0.2 0 0"/><camera name="eye" fovy="50"/></body>"""
    changes = [
        ("<worldbody>", assets),
        ("        </body>", parts),
        ('mass="0.5"', 'mass="0.5" group="3"'),
        ("<sensor>", '<sensor><force name="load" site="wrist"/>'),
    ]
    model, said = loaded("servo_sensors.xml", *changes)
    assert "gone.obj" in said and "gone.png" in said and "lost the mass" not in said
    assert model.geom_group.tolist() == [0, 0, 0] and model.body("fore").mass[0] == 0.5
    assert model.sensor("load").objid[0] == model.site("wrist").id
    assert model.camera("eye").fovy[0] == 50
    with pytest.raises(UserError, match=r"collision mesh gone\.obj is missing"):
        loaded("servo_sensors.xml", *changes, (' conaffinity="0"', ""))


def test_a_quadruped_whose_sides_move_differently_trains_without_its_mirror(tmp_path):
    made = api.new(out=tmp_path / "dog", model=ROBOTS / "aliengo" / "aliengo.urdf")
    assert "symmetry: false" in made.repairs[-1]
    assert "symmetry: false" in (made.path / "conf/env/dog.yaml").read_text()


def test_a_link_named_payload_keeps_its_mass_beside_the_load(loaded):
    assert loaded("payload_link.urdf")[0].body("payload").mass[0] == pytest.approx(0.2)
    built = build_scene(MODELS / "payload_link.urdf", "position", 0.04).scene.model
    assert built.body("payload").mass[0] == pytest.approx(0.2)
