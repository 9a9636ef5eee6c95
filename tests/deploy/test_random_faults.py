"""A thousand drawn faults, on a simulated clock. Run with -s for a table of what was measured."""

import json
import math
from collections import defaultdict

import numpy as np

from residual_rl import RobotFault
from residual_rl.config.experiment import open_bundle
from residual_rl.deploy.collision import guard
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.runtime import Runtime
from residual_rl.deploy.session import supervised
from residual_rl.deploy.timing import SimulatedClock
from tests.deploy.pretend import Pretend

CASES, WITHIN_S, PERIOD_S, LIMIT = 1000, 0.3, 0.04, 0.25
STUCK = ("block", "emergency_stop", "freeze")
ANYWHERE = (
    *STUCK,
    *("degrees", "gain_a_turn", "nan", "stale", "force", "raise_in_read", "quit_in_write"),
    *("hang_in_read", "hang_in_write", "hang_in_controller", "pause_in_read"),
)
# Each control mode's own faults, and the lead of a stuck joint's target at which that shows.
MODES = {
    "reach": ((), 0.03),
    "push": (("lost_object",), 0.3),
    "position": ((), 0.09),
    "baseless": (("late_network",), 0.09),
    "torque": (("limit",), math.nan),
}
# A Fetch goes home slowly, and must begin off the table.
OFFSETS = {"reach": 0.03, "push": -0.03}


class Enough(Exception):
    pass


def play(bundle, task, robot):
    """Return when the fault was caught, or infinity; the commands until then; its message."""
    clock, caught = SimulatedClock(), None
    robot.now, robot.pause = clock.now, lambda: clock.sleep(2.0)

    def hang():  # as the watchdog's thread does, which a simulated clock has no use for
        while True:
            clock.sleep(0.01)
            supervisor.watchdog.check()

    def actor(features):
        clock.sleep(0.03 * robot.has("late_network"))
        return push[None]

    def share():
        if robot.has("hang_in_controller"):
            hang()
        if clock.now() > robot.began_at + robot.after_s + 0.8:
            raise Enough
        return 1.0

    robot.hang, push = hang, robot.random.uniform(-0.4, 0.4, bundle.controller_spec.residual_size)
    limits = {"turn": (-LIMIT, LIMIT)} if robot.fault == "limit" else {}
    with supervised(robot, bundle, task, GuardSettings(joint_limits=limits), clock) as supervisor:
        supervisor.begin(int(robot.random.integers(1000)))
        try:
            Runtime(supervisor, bundle, actor).play(share, lambda step: None)
        except RobotFault as fault:
            caught = clock.now(), len(robot.sent), str(fault)
            try:
                supervisor.stop(fault)
            except RobotFault:
                assert "write" in robot.fault
        except Enough:
            pass
        caught = caught or (math.inf, len(robot.sent), "")
    clock.sleep(0.4)
    robot.advance()
    return caught


def when_it_showed(robot, sent, count, showing_lead):
    """A stuck joint shows while it is pushed hard. Return when the last or a long stretch began."""
    if robot.fault not in STUCK:
        return robot.shown_at
    stuck = [robot.joint] if robot.fault == "block" else slice(None)
    pushed = np.abs(sent["targets"] - sent["reported"]) > showing_lead
    if not robot.noise:  # no noise hides that the joint does not move: a tenth of its torque must
        pushed |= np.abs(sent["torques"]) > 4.0
    pushed = pushed[:count, stuck] & (sent["at"][:count, None] >= robot.began_at + robot.after_s)
    since, shown_at = np.full(pushed.shape[1], math.inf), math.inf
    for at, row in zip(sent["at"], pushed, strict=False):
        since = np.where(row, np.minimum(since, at), math.inf)
        shown_at = since.min()
        if at - shown_at > WITHIN_S:
            break
    return shown_at


def test_no_drawn_fault_passes_a_limit_or_shows_for_long(in_arm, reach, push, monkeypatch):
    opened, built = {}, {}

    def once_a_mode(make):  # a thousand supervisors would spend minutes on compiling shapes
        def made(*arguments):
            if (make, mode) not in built:
                built[make, mode] = make(*arguments)
            return built[make, mode]

        return made

    for name in ("solids_of", "Anatomy", "CommandCheck", "WayHome"):
        monkeypatch.setattr(guard, name, once_a_mode(getattr(guard, name)))
    for mode in MODES:
        folder = {"reach": reach, "push": push}.get(mode, in_arm / mode)
        opened[mode] = *open_bundle(folder), json.loads((folder / "manifest.json").read_text())
    delays, hidden, at_rest = defaultdict(list), defaultdict(int), 0
    for case in range(CASES):
        random = np.random.default_rng(case)
        mode = str(random.choice(list(MODES)))
        (bundle, experiment, manifest), (own_faults, showing_lead) = opened[mode], MODES[mode]
        joints = manifest["rig"]["joints"]
        robot = Pretend(
            manifest["rig"],
            fault=str(random.choice([*ANYWHERE, *own_faults * 2])),
            after_s=random.uniform(0.02, 0.35),
            joint=int(random.integers(len(joints))),
            offset=random.choice([0.0, 0.0, 0.0, OFFSETS.get(mode, 0.12)]),
            latency_s=random.uniform(0.0, 0.02 if mode == "torque" else 0.16),
            noise=random.choice([0.0, 0.0005]),
        )
        robot.random = random
        if robot.fault != "force":  # taring waits at rest, which would count as a fault's delay
            robot.inputs |= {f"force.{axis}": "" for axis in "xyz"}
        after_s = robot.after_s
        caught_at, count, message = play(bundle, experiment.task, robot)
        about = f"case {case}, {mode}, {robot.fault}: {message}"
        sent = {key: np.array([row[key] for row in robot.sent]) for key in robot.sent[0]}

        low, high, speed, most_torque, endless = np.array(
            [
                [j[key] for key in ("low", "high", "max_speed", "max_torque", "endless")]
                for j in joints
            ]
        ).T
        if robot.fault == "limit":
            low[0], high[0], endless[0] = -LIMIT, LIMIT, False
            assert robot.furthest[0] <= LIMIT, about
        targets, sag = (
            sent["targets"],
            1.25 * max([0, *manifest["experience"]["deflection"].values()]),
        )
        assert not (((targets < low) | (targets > high)) & (endless == 0)).any(), about
        run_limits = manifest["env"]["guards"]
        speed = speed * (run_limits["speed_share"] or 1.0)
        assert not (np.abs(np.diff(targets, axis=0)) > speed * PERIOD_S + 1e-9).any(), about
        assert (np.abs(sent["torques"]) <= most_torque).all(), about
        most_lead = (run_limits["tracking_rad"] or 0.45) + speed * 0.2 + 0.01
        assert not (np.abs(targets - sent["reported"])[:count] > most_lead).any(), about
        if "write" not in robot.fault:  # otherwise nothing can reach the robot
            assert np.abs(targets[-1] - robot.angles).max() <= 0.1, about
        assert robot.stops == 1, about

        assert robot.fault == "limit" or caught_at >= robot.began_at + after_s, about
        shown_at = when_it_showed(robot, sent, count, showing_lead + sag)
        if robot.fault == "pause_in_read":  # nothing can act until the process runs again
            shown_at += 2.0
        if "allows 5.00" in message:  # a controller's first call, with the robot still at rest
            assert robot.fault == "hang_in_controller" and caught_at - shown_at < 5.1, about
            assert np.abs(targets[-1] - [joint["start"] for joint in joints]).max() < 0.01, about
            at_rest += 1
        elif caught_at < math.inf:
            delays[robot.fault].append(max(caught_at - shown_at, 0.0))
            assert delays[robot.fault][-1] <= WITHIN_S, about
        else:
            hidden[robot.fault] += 1
            assert sent["at"][count - 1] - shown_at <= WITHIN_S, about
    for fault, seconds in sorted(delays.items()):
        print(f"{fault}: {len(seconds)} caught, within {max(seconds):.2f} s; {hidden[fault]} not")
    print(f"{at_rest} hangs came in a first call, at rest")
    assert len(delays) == len(ANYWHERE) + 3
    assert {fault for fault, count in hidden.items() if count} <= {*STUCK, "limit"}
    assert sum(hidden.values()) < 0.12 * CASES
