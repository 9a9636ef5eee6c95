"""A task, an engine and a randomization, joined into one batched environment."""

import functools
from collections.abc import Mapping

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.environment import Outcome, joined
from residual_rl.core.errors import unknown_name
from residual_rl.core.seeds import Draws
from residual_rl.core.vision import Estimator, Vision
from residual_rl.robot.limits import RunLimits
from residual_rl.sim.backends.engines import engine_type
from residual_rl.sim.cameras import Cameras
from residual_rl.sim.drives import Drives
from residual_rl.sim.estimates import EstimatedEntries
from residual_rl.sim.guarded_joints import GuardedJoints
from residual_rl.sim.randomizer import Randomizer
from residual_rl.sim.readings import SimulatedReadings
from residual_rl.task.randomization import Randomization
from residual_rl.task.task import Task, judge_step, takes_targets

# An observation beyond this is a diverged simulation, even if it is still finite.
LARGEST_OBSERVATION = 1e6

# Steps after which a hand's target no longer depends on where it began.
_HAND_TARGET_MEMORY = 8


class BatchEnv:
    """Implements `core.environment.Environment`. A step is `repeat` of the task's own.

    wild: the observation entries that have ended an episode by passing every bound.
    exact: the entries that are read without any error or delay. Only a diagnosis sets any.
    joints: the limits on the joints' targets, if the task's simulation has any.
    drives: what moves the servos' set points towards those targets, likewise.
    recorded: whether the commands come from a recording, and so have met a robot's limits already.
    lead_in: how many earlier commands `resume` needs to recover a target that no observation shows.
    """

    def __init__(
        self,
        task: Task,
        randomization: Randomization,
        count: int,
        engine: str = "mujoco",
        threads: int = 0,
        repeat: int = 1,
        vision: Vision | None = None,
        estimator: Estimator | None = None,
        limits: RunLimits | None = None,
        recorded: bool = False,
    ) -> None:
        if engine not in task.engines:
            raise unknown_name(f"engine for the task {type(task).__name__}", engine, task.engines)
        self.task = task
        self.spec = task.spec.repeated(repeat)
        self._repeat = repeat
        self._vision = vision or Vision()
        self._estimate = None
        if estimator is not None:
            entries = EstimatedEntries(task, self._vision)
            self._estimate = functools.partial(entries.estimate, estimator)
        self.count = count
        scene = task.scene(engine)
        period_s = task.spec.control_period_s
        self.engine = engine_type(engine)(scene, count, period_s, threads)
        self._randomizer = Randomizer(randomization, task, self.engine)
        limits = limits or RunLimits()
        self.joints = GuardedJoints.of(task, limits, self.engine, recorded)
        self.drives = None
        rig = task.rig() if limits.simulated and task.has_servos else None
        if self.joints and rig and takes_targets(task):
            has_ramp = any(term.parameter == "target_ramp" for term in randomization.values())
            if has_ramp or rig.arm:  # otherwise a target holds through its period, which is quicker
                self.drives = Drives(self.joints.joints, self.engine, self.joints.limits_speed)
        self.lead_in = _HAND_TARGET_MEMORY if self.joints and rig and rig.arm else 0
        self._readings = None
        if rig is not None and (rig.arm or rig.objects):  # otherwise they equal the true state
            self._readings = SimulatedReadings(rig, self.engine, period_s)
            layout = self.spec.observation
            tracked = [name for name in rig.objects if f"{name}_position" in layout]
            self._tracked = {name: layout[f"{name}_position"] for name in tracked}
        self.parameter_layout = self._randomizer.layout
        self.parameters = self._randomizer.values
        self.truth = np.zeros((count, self.spec.observation.size))
        self.observation = np.zeros_like(self.truth)
        self.running = np.zeros(count, dtype=bool)
        self._images = np.zeros(0, dtype=np.uint8)
        self._undrawn = np.zeros(count, dtype=bool)
        self.wild = np.zeros(self.spec.observation.size, dtype=bool)
        self.exact = np.zeros(0, dtype=np.intp)
        self._memory = {name: np.zeros((count, *shape)) for name, shape in task.memory.items()}
        self._seeds = np.zeros(count, dtype=np.uint64)
        self._steps = np.zeros(count, dtype=np.int64)

    @property
    def estimates(self) -> bool:
        """Whether some observation entries are estimated from a camera's picture."""
        return self._estimate is not None

    def reset(self, mask: Array, seeds: Array, parameters: Array | None = None) -> None:
        """Start new episodes.

        Args:
            mask: which simulations, shape (count,).
            seeds: one for each new episode. It decides all of that episode's randomness.
            parameters: a row for each new episode, whose numbers replace draws. NaN leaves the
                draw.
        """
        ids = np.flatnonzero(mask)
        if not len(ids):
            return
        self._seeds[ids] = seeds
        self._steps[ids] = 0
        self.running[ids] = True
        draws = Draws(self._seeds[ids])
        self.engine.restore_model(ids)
        variables = self._randomizer.draw(ids, draws, parameters)
        self.task.shape(self.engine, ids, draws, variables)
        self.engine.restart(ids)
        for name, value in self.task.reset(self.engine, ids, draws, variables).items():
            self._memory[name][ids] = value
        self.engine.refresh(ids)
        self._restart_joints(ids)
        self._record(ids, self._observe(), first=True)

    def place(self, observation: Array) -> None:
        """Move every simulation to the state that an observation shows."""
        everyone = np.arange(self.count)
        self._move_to(observation)
        self._restart_joints(everyone)
        self._record(everyone, self._observe(), first=True)

    def resume(self, observations: Array, commands: Array) -> None:
        """Go on from the last of some recorded steps, whose commands may be on their way still."""
        everyone = np.arange(self.count)
        self.place(observations[0])
        # Unless it is a recorded joint target, the next one may depend on where the robot was.
        follows = self.joints is None or self.joints.limits_speed
        for step, command in enumerate(commands, start=1):
            self._send(command)
            if follows or step == len(commands):
                self._move_to(observations[step])
        if len(commands):
            if self.drives:
                self.drives.arrive()
            self._record(everyone, self._observe(), first=True)
        self._steps[...] = min(len(commands), 1)

    def _move_to(self, observation: Array) -> None:
        self.task.place(self.engine, observation, self._memory)
        self.engine.refresh(np.arange(self.count))

    def _restart_joints(self, ids: Array) -> None:
        if self.joints:
            self.joints.restart(ids)
        if self.drives:
            self.drives.restart(ids)

    def _send(self, command: Array) -> Array | None:
        """Put a command on its way to the robot, through the limits and any delays.

        Return it as the limits left it, or None if there are none.
        """
        randomizer = self._randomizer
        command = self.spec.limit(command)
        fresh = self._steps == 0
        if randomizer.delays_targets and fresh.any():
            self._hold()
            randomizer.hold_targets(fresh)
        arrived = randomizer.delay(command)
        sent = None
        if self.joints is None:
            self.task.apply(self.engine, arrived, self._memory)
        else:
            limited = self.joints.send(arrived, self._memory)
            # A command that is still on its way has met no limit yet.
            is_known = randomizer.is_prompt & self.running
            sent = np.where(is_known[:, None], limited, command)
        if randomizer.delays_targets:
            randomizer.delay_targets()
        self._steps += self.running
        return sent

    def _hold(self) -> None:
        """Give the engine the targets that are in force until the first command arrives."""
        scratch = {name: value.copy() for name, value in self._memory.items()}
        if self.joints is None:
            self.task.apply(self.engine, np.tile(self.spec.idle_action, (self.count, 1)), scratch)
        else:
            self.joints.hold(scratch)

    def step(self, command: Array) -> Outcome:
        """Advance the running episodes. Ended ones stay as they are and earn nothing."""
        if self._repeat == 1:
            return self._advance(command)
        ran, outcomes = zip(
            *((self.running.copy(), self._advance(command)) for _ in range(self._repeat)),
            strict=True,
        )
        return joined(outcomes, ran, self.spec.measures)

    def _advance(self, command: Array) -> Outcome:
        running = self.running.copy()
        self._randomizer.push(self._seeds, self._steps)
        with np.errstate(all="ignore"):  # a diverged simulation is dealt with below
            sent = self._send(command)
            if self.drives is None:
                diverged = self.engine.step(np.flatnonzero(running))
            else:
                diverged = self.drives.step(np.flatnonzero(running), self._randomizer.ramped)
            truth = self._observe()
        wild = ~(np.abs(truth) < LARGEST_OBSERVATION)
        if wild.any():
            self.wild |= wild[running & ~diverged].any(axis=0)
            diverged |= wild.any(axis=1)
        diverged &= running
        # A diverged episode keeps its last good observation, so no NaN leaves this class.
        self._record(np.flatnonzero(running & ~diverged), truth, first=False)
        sound = running & ~diverged
        judged = judge_step(self.task, self.truth, self._memory)
        terminated = sound & judged.terminated
        over = (self._steps >= self.task.spec.episode_steps) | judged.truncated
        truncated = running & ~terminated & (diverged | over)
        self.running &= ~(terminated | truncated)
        return Outcome(
            reward=np.where(running, judged.reward, 0.0),
            terminated=terminated,
            truncated=truncated,
            success=sound & judged.success,
            diverged=diverged,
            measures=judged.measures,
            failures={name: sound & failed for name, failed in judged.failures.items()},
            sent=sent,
        )

    @property
    def memory(self) -> Mapping[str, Array]:
        """What the task remembers of each episode, by name. It is not a copy."""
        return self._memory

    def reward(self, truth: Array) -> Array:
        """Return the reward for a step that arrives at these true observations, (batch,)."""
        return self._repeat * self.task.reward_of(truth)

    def image(self) -> Array:
        """Draw what has changed since the last call."""
        if not self._images.size:
            self._images = np.zeros((self.count, *self._vision.shape), dtype=np.uint8)
        ids = np.flatnonzero(self._undrawn)
        if len(ids):
            self._images[ids] = self._cameras.draw(ids, self._seeds[ids])
            self._undrawn[ids] = False
        return self._images

    @functools.cached_property
    def _cameras(self) -> Cameras:
        return Cameras(self.engine, self._vision)

    def _observe(self) -> Array:
        truth = self.task.observe(self.engine, self._memory)
        self.task.complete(truth)
        return truth

    def _record(self, ids: Array, truth: Array, first: bool) -> None:
        # New arrays each time, so that callers may keep the old ones.
        self.truth, self.observation = self.truth.copy(), self.observation.copy()
        self.truth[ids] = truth = truth[ids]
        draws = Draws(self._seeds[ids], self._steps[ids])
        noise = self._randomizer.noise(ids, draws)
        reading = truth if self._readings is None else self._read(ids, noise, first)
        reading = self.task.sense(reading, ids, draws, self._memory, first)
        reading = self._randomizer.sense(ids, reading, noise, draws, first)
        self._undrawn[ids] = True
        if self._estimate and len(ids):
            self._estimate(self.image()[ids], reading)
        self.task.infer(reading, None if first else self.observation[ids])
        if len(self.exact):
            reading[:, self.exact] = truth[:, self.exact]
            self.task.complete(reading)
        self.observation[ids] = reading
        self.task.remember(truth, reading, ids, self._memory, first)

    def _read(self, ids: Array, noise: Array, first: bool) -> Array:
        """Return the observation that a robot would work out from its joints and its tracker.

        The noise of a tracked position moves from `noise` into the tracker's reading, so that it
        also shows in the object's velocity.
        """
        assert self._readings is not None
        errors = {name: noise[:, part].copy() for name, part in self._tracked.items()}
        for part in self._tracked.values():
            noise[:, part] = 0.0
        with np.errstate(all="ignore"):  # other simulations may have diverged
            self._readings.read(ids, errors, first)
            reading = self.task.observe(self._readings, self._memory)[ids]
        self.task.complete(reading)
        return reading

    def _arrays(self) -> dict[str, Array]:
        return {
            "truth": self.truth,
            "observation": self.observation,
            "running": self.running,
            "seeds": self._seeds,
            "steps": self._steps,
            **({"set_points": self.drives.set_points} if self.drives else {}),
            **({"poses": self._readings.poses} if self._readings else {}),
            **{f"memory.{name}": value for name, value in self._memory.items()},
        }

    def forget_unstored(self) -> None:
        """Drop what `state` cannot store, so that a copy loaded from it would go on the same."""
        self.engine.forget_unstored()

    def state(self) -> State:
        """Return a copy of all that the episodes under way need in order to go on."""
        return {
            "engine": self.engine.state(),
            **({"joints": self.joints.state()} if self.joints else {}),
            "randomizer": {name: v.copy() for name, v in self._randomizer.state().items()},
            **{name: value.copy() for name, value in self._arrays().items()},
        }

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        self.engine.load_state(state["engine"])
        self._randomizer.load_state(state["randomizer"])
        if self.joints:
            self.joints.load_state(state["joints"])
        self._undrawn[...] = True
        self.truth, self.observation = self.truth.copy(), self.observation.copy()
        for name, value in self._arrays().items():
            value[...] = state[name]
