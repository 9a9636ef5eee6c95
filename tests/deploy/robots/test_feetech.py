"""The maker's SDK and our driver, against the stand-in on a pseudo-terminal."""

import contextlib
import json

import numpy as np
import pytest
import scservo_sdk

from residual_rl import RobotFault, UserError, api
from residual_rl.config.experiment import open_bundle
from residual_rl.deploy.robots import feetech
from residual_rl.deploy.stand_ins import feetech as stand_in
from tests import manual
from tests.deploy.bench import stand_in as stand_in_process
from tests.so101 import CLOSED, TICK, serving, waved, write_calibration, write_recording
from tests.support import experiment, wait_until

PATIENT = {"sensor_timeout_s": 2.0, "residual_deadline": 0.9}


@pytest.fixture(autouse=True)
def patient_sdk(monkeypatch):
    monkeypatch.setattr(scservo_sdk.port_handler, "LATENCY_TIMER", 1000)  # for a loaded machine


@contextlib.contextmanager
def connected(bundle, folder, **quirks):
    with serving(bundle, folder, **quirks) as (settings, server):
        rig = open_bundle(bundle)[0].manifest.rig
        with feetech.FeetechRobot(feetech.Settings(**settings, baud=10**6), rig) as robot:
            yield robot, server


def test_numbers_are_sign_and_magnitude():
    assert (stand_in.encoded(-1470, 11), stand_in.encoded(-50, 15)) == (0x0DBE, 0x8032)
    assert (stand_in.decoded(0x0DBE, 11), stand_in.decoded(0x05BE, 11)) == (-1470, 1470)


def test_the_makers_sdk_reads_what_the_driver_wrote(bundle, tmp_path):
    with connected(bundle, tmp_path) as (robot, server):
        sdk, values = robot._packets, robot.read().values
        assert sdk.ping(3)[0] == 777 and sdk.read1ByteTxRx(3, 40)[0] == 0  # no torque yet
        assert values["position.gripper"] == pytest.approx(server.plant.position[5], abs=0.02)
        command = {name: values[name] for name in robot.outputs}
        sent = robot.write(command | {"position.shoulder_pan": -0.3, "position.gripper": -1.0})
        assert sdk.read2ByteTxRx(1, 42)[0] == round(2019.5 - 0.3 / TICK)
        assert sdk.read2ByteTxRx(6, 42)[0] == 2031 and sent["position.gripper"] == pytest.approx(
            CLOSED
        )
        speeds = []

        def has_turned():
            values = robot.read().values
            speeds.append(values["velocity.shoulder_pan"])
            return values["position.shoulder_pan"] <= -0.25

        wait_until(has_turned)
        assert -5 < min(speeds) <= 0
        assert server.plant.position[0] == pytest.approx(-0.3, abs=0.06)

        server._servos[6].overload()  # a gripper that holds something does this
        robot.read()
        server._servos[2].overload()
        with pytest.raises(RobotFault, match=r"servo 2 of shoulder_lift .*\(overload\)"):
            robot.read()
    assert server._servos[1].table[stand_in.TORQUE] == 1


@pytest.mark.parametrize(
    ("quirks", "message"),
    [
        ({"servo_mode": 1}, "is in mode 1"),
        ({"counts_turns": True}, "bit 4 of its phase"),
        ({"homing_offset": 40}, r"\(-1430, 745, 3294\), but the calibration has \(-1470,"),
    ],
)
def test_a_servo_that_is_set_up_otherwise_is_refused(bundle, tmp_path, quirks, message):
    with pytest.raises(UserError, match=message), connected(bundle, tmp_path, **quirks):
        pass


def test_the_supervisor_stops_a_blocked_arm(bundle, tmp_path):
    with (
        serving(bundle, tmp_path, stuck_at=0.6) as (robot, _),
        pytest.raises(RobotFault, match="shoulder_pan does not follow"),
    ):
        api.rollout(
            bundle=bundle, robot=robot, guards=PATIENT, operator=False, out=tmp_path / "out"
        )


def test_the_guide_leads_from_a_recording_to_an_ab_test(tmp_path, monkeypatch):
    guide = (manual.ROOT / "docs/so101.md").read_text().split("\n## ")[1]
    (tmp_path / "guide.md").write_text(guide)
    commands = list(manual.commands(tmp_path / "guide.md"))
    assert len(commands) <= 6 and commands[0][0] == "identify" and "mode=ab" in commands[-1][1]

    write_recording(tmp_path / "my_recording", *waved(experiment("so101"), steps=32), "percent")
    write_calibration(tmp_path / "my_arm.json")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [])
    shorter = {
        "identify": ["randomization=none", "correction=false", "threads=1"],
        "train": ["env.episode_seconds=1.0"],
        "rollout": ["robot.port=bus", "guards.latency_s=1.0"],
    }
    with contextlib.ExitStack() as stack:
        for name, words in commands:
            if name == "rollout" and not (tmp_path / "bus").exists():
                same = [word for word in words if word.startswith(("bundle", "robot"))]
                stack.enter_context(stand_in_process(*same, "robot.port=bus", cwd=tmp_path))
            manual.run(name, [*words, *shorter.get(name, [])])
    (verdict,) = tmp_path.glob("rollouts/*/verdict.json")
    assert json.loads(verdict.read_text())["robot"] == "feetech"
    sent = np.array(
        [list(json.loads(line).values())[1:] for line in (tmp_path / "received.jsonl").open()]
    )
    assert sent.shape[1] == 6 and np.abs(np.diff(sent, axis=0))[:, :5].max() < 4.7 / 30 + 2 * TICK
