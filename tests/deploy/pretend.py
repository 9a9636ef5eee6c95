"""A pretend robot with lagging servos, and the ways in which it can go wrong.

It knows a bundle's rig and nothing of the guards. It runs on the real clock as `robot=custom`,
or on a simulated one.
"""

import contextlib
import ctypes
import json
import math
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from residual_rl import Reading, Robot

TICK_S, LAG_S = 0.01, 0.03
INERTIA, FRICTION = 0.2, 0.3
OBJECT = {"x": 1.45, "y": 0.8, "z": 0.425, "qw": 1.0, "qx": 0.0, "qy": 0.0, "qz": 0.0}


class Pretend(Robot):
    """`fault` begins `after_s` after the first command, in `joint` if it is a joint's.

    `offset` is how far that joint begins from its start. `trace` is a file for every command.
    """

    def __init__(
        self,
        bundle,
        fault="",
        after_s=0.2,
        joint=0,
        offset=0.0,
        latency_s=0.0,
        noise=0.0,
        trace=None,
    ):
        if isinstance(bundle, str | Path):
            bundle = json.loads(Path(bundle, "manifest.json").read_text())["rig"]
        self.joints, self.objects = bundle["joints"], list(bundle["objects"])
        self.names = [joint["name"] for joint in self.joints]
        self.inputs = {f"position.{name}": "rad" for name in self.names}
        self.outputs = {**self.inputs, **{f"torque.{name}": "N m" for name in self.names}}
        self.inputs |= {f"force.{axis}": "N" for axis in "xyz"}
        for name in self.objects:
            self.inputs |= {f"{name}.{part}": "" if "q" in part else "m" for part in OBJECT}
        self.fault, self.after_s, self.joint = fault, after_s, joint
        self.latency_s, self.noise, self.trace = latency_s, noise, trace
        self.angles = np.array([joint["start"] for joint in self.joints])
        self.angles[joint] += offset
        self.targets, (self.speeds, self.torques) = (
            self.angles.copy(),
            np.zeros((2, len(self.names))),
        )
        self.reported, self.furthest = self.angles.copy(), np.abs(self.angles)
        self.now, self.sleep, self.hang = time.monotonic, time.sleep, lambda: time.sleep(3600)
        self.random, self.began_at, self.seconds = np.random.default_rng(0), math.inf, None
        self.on_their_way, self.sent, self.stops, self.shown_at = [], [], 0, math.inf

    def has(self, *faults):
        active = self.fault in faults and self.now() >= self.began_at + self.after_s
        if active:
            self.shown_at = min(self.shown_at, self.now())
        return active

    def __enter__(self):
        self.misbehave("enter", self.fault.endswith("enter"))
        return self

    def __exit__(self, *error):
        self.misbehave("exit", self.fault.endswith("exit"))

    def advance(self):
        self.seconds = self.now() if self.seconds is None else self.seconds
        while self.seconds + TICK_S <= self.now() + 1e-9:
            while self.on_their_way and self.on_their_way[0][0] <= self.seconds + 1e-9:
                _, self.targets, self.torques = self.on_their_way.pop(0)
            free = self.speeds + TICK_S * (self.torques - FRICTION * self.speeds) / INERTIA
            self.speeds = np.where(
                np.isnan(self.targets), free, (self.targets - self.angles) / LAG_S
            )
            if self.seconds >= self.began_at + self.after_s:
                self.speeds[{"block": self.joint, "emergency_stop": ...}.get(self.fault, [])] = 0.0
            self.angles = self.angles + TICK_S * self.speeds
            self.furthest = np.maximum(self.furthest, np.abs(self.angles))
            self.seconds += TICK_S

    def read(self):
        self.advance()
        if self.fault == "moved" and Path("move").exists():
            Path("move").unlink()
            self.angles[self.joint] += 1.0
            self.targets = self.angles.copy()
        if not self.has("freeze"):
            self.reported = self.angles + self.noise * self.random.standard_normal(len(self.names))
        angles = np.degrees(self.reported) if self.has("degrees") else self.reported.copy()
        angles[self.joint] += 2 * math.pi * self.has("gain_a_turn") + (
            math.nan if self.has("nan") else 0
        )
        if self.fault == "wraps":
            angles[self.joint] = (angles[self.joint] + math.pi) % (2 * math.pi) - math.pi
        place = {**OBJECT, **dict.fromkeys("xyz" if self.has("lost_object") else "", 0.0)}
        values = [*angles.tolist(), 0.0, 90.0 * self.has("force"), 120.0 * self.has("force")]
        values += [*place.values()] * len(self.objects)
        age_s = self.now() - self.shown_at if self.has("stale") else 0.0
        self.misbehave("read", self.fault.endswith("read") and self.has(self.fault))
        return Reading(dict(zip(self.inputs, values, strict=True)), age_s)

    def write(self, command):
        self.advance()
        self.began_at = min(self.began_at, self.now())
        self.misbehave("write", self.fault.endswith("write") and self.has(self.fault))
        targets, torques = (
            np.array([command.get(f"{kind}.{name}", absent) for name in self.names])
            for kind, absent in (("position", math.nan), ("torque", 0.0))
        )
        self.on_their_way.append((self.now() + self.latency_s, targets, torques))
        row = {"at": self.now(), "targets": targets, "torques": torques}
        self.sent.append(row | {"angles": self.angles.copy(), "reported": self.reported})
        self.note(self.sent[-1])
        return command

    def stop(self):
        self.stops += 1
        self.note({"stopped": self.now(), "shown_at": self.shown_at, "furthest": self.furthest})

    def note(self, row):
        if self.trace:
            with Path(self.trace).open("a") as file:
                file.write(json.dumps(row, default=np.ndarray.tolist) + "\n")

    def misbehave(self, call, now):
        match self.fault.removesuffix(f"_in_{call}") if now else "":
            case "raise":
                raise OSError("the bus\nis down")
            case "quit":
                sys.exit(0)
            case "hang":
                self.hang()
            case "deaf_hang":  # as a call into native code is, which no exception ends
                while True:
                    with contextlib.suppress(BaseException):
                        self.hang()
            case "locked_hang":  # native code that keeps the interpreter's lock
                while True:
                    ctypes.PyDLL(None).sleep(3600)
            case "pause":
                self.after_s = math.inf  # once
                self.pause()

    def pause(self):
        os.kill(os.getpid(), signal.SIGSTOP)
