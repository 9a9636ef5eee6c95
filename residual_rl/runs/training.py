"""Drives a training loop: evaluates it, keeps its checkpoints, and scores the result."""

import dataclasses
import time
from typing import Any

import numpy as np
import torch
from tensorboardX import SummaryWriter
from tqdm import tqdm

from residual_rl.analysis.scoring import score
from residual_rl.core.arrays import State
from residual_rl.core.errors import UserError
from residual_rl.core.files import write_json
from residual_rl.core.measures import SUCCESS
from residual_rl.core.seeds import episode_seeds
from residual_rl.learn.algorithms import learner_type
from residual_rl.learn.collector import Collector
from residual_rl.learn.inputs import Inputs
from residual_rl.learn.learner import to_arrays
from residual_rl.learn.off_policy import OffPolicyLoop
from residual_rl.learn.on_policy import OnPolicyLoop
from residual_rl.learn.recorded import as_episode
from residual_rl.learn.widening import Widening
from residual_rl.recordings.sources import read_recordings
from residual_rl.runs.checkpoint import save_checkpoint
from residual_rl.runs.folder import Run
from residual_rl.runs.metrics import write_metrics
from residual_rl.runs.progress import progress_bar

RESULT_VERSION = 1
_LOOPS: dict[str, Any] = {"on_policy": OnPolicyLoop, "off_policy": OffPolicyLoop}
_NORMALIZER_STEPS = 10_000


class Training:
    """Building one checks the whole config and writes nothing."""

    def __init__(self, run: Run) -> None:
        self._started = time.monotonic()
        self.run = run
        config, settings = run.config, run.config.settings
        check_device(settings.device)
        # Networks this small gain nothing from more, and results then repeat at any `threads`.
        torch.set_num_threads(1)
        self._design = config.design()
        terms = config.problem.randomization
        widest = dataclasses.replace(config.problem, randomization=settings.widening.widest(terms))
        env = widest.simulate(config.algo.envs, settings.engine, settings.threads)
        self._widening = lambda: (
            Widening(settings.widening, terms, env.parameter_layout, env.count)
            if settings.widening.enabled
            else None
        )
        self._scoring_env = config.problem.simulate_for_scoring(
            settings.evaluation.episodes, settings.engine, settings.threads
        )
        inputs = Inputs(
            self._design, env.parameter_layout, settings.privileged_critic, settings.symmetry
        )
        self.learner = learner_type(config.algo.name)(
            config.algo, inputs, settings.normalization_floor, settings.seed, settings.device
        )
        self._collector = Collector(
            env, self._design, self.learner.explore, "train", settings.seed, self._widening()
        )
        self._loop = _LOOPS[self.learner.family](
            self.learner, self._collector, settings.penalties, settings.normalization == "running"
        )
        self._metrics: list[dict[str, float]] = []
        if settings.logs is not None and not run.checkpoint_path("latest").exists():
            self._start_from_logs(settings.logs)

    def _start_from_logs(self, logs: str) -> None:
        config = self.run.config
        if self.learner.family != "off_policy":
            raise UserError(f"algo={config.algo.name} cannot learn from logs; use algo=td3")
        task, size = config.problem.task, self._collector.env.parameter_layout.size
        for recording in read_recordings(logs, task, {}):
            self._loop.replay.add(as_episode(recording, self._design, task, size))

    def restore(self) -> None:
        """Continue from the latest checkpoint, if the run got as far as writing one."""
        run = self.run
        if not run.checkpoint_path("latest").exists() and not any(run.checkpoint_steps()):
            return
        state = run.checkpoint("latest")
        if run.config.steps < state["steps"] - run.config.algo.envs:
            raise UserError(f"this run already has {state['steps']} steps; give a larger steps=N")
        try:
            self.learner.load_state(state["learner"])
            self._collector.load_state(state["collector"])
            self._loop.load_state(state["loop"])
        except (KeyError, ValueError, RuntimeError):
            raise run.mismatch("latest") from None
        self._metrics = state["metrics"]
        self._started -= self._metrics[-1]["seconds"]

    def finish(self) -> dict[str, Any]:
        """Train up to `steps`, write result.json, and return it."""
        run, collector = self.run, self._collector
        total, times = run.config.steps, run.config.settings.evaluation.times
        (run.path / "checkpoints").mkdir(exist_ok=True)
        run.write_config()
        self._drop_unfinished_work()
        if collector.steps < total:
            (run.path / "result.json").unlink(missing_ok=True)  # it marks a run as finished
        with (
            SummaryWriter(str(run.path / "tensorboard"), purge_step=collector.steps + 1) as board,
            progress_bar("training", total, "step", collector.steps) as bar,
        ):
            if not self._metrics:
                self._follow_schedules(0.0)
                self._fit_normalizers()
                self._evaluate({}, board)
            losses: dict[str, float] = {}
            while collector.steps < total:
                self._show(bar)
                before = collector.steps
                self._follow_schedules(before / total)
                losses |= self._iterate(total - before)
                if min(collector.steps, total) * times // total > before * times // total:
                    self._evaluate(losses, board)
                bar.update(min(collector.steps, total) - before)
            self._show(bar)
        return self._write_result()

    def _follow_schedules(self, progress: float) -> None:
        self.learner.anneal(progress)
        self._collector.reach = self.learner.factor("bound")

    def _iterate(self, most_steps: int) -> dict[str, float]:
        try:
            return self._loop.iterate(most_steps)
        except FloatingPointError as error:
            raise UserError(
                f"training stopped because {error}. The checkpoints in {self.run.path} are sound; "
                "train again with lower learning rates or algo.reward_scale"
            ) from None

    def _show(self, bar: tqdm) -> None:
        last, objective = self._metrics[-1], self._design.spec.objective
        now, base = (objective.show(last[prefix + objective.name]) for prefix in ("", "base_"))
        bar.set_postfix_str(f"{objective.label} {now}, base {base}", refresh=False)

    def _fit_normalizers(self) -> None:
        """Start the statistics from rollouts of the base, with the learner's exploration."""
        settings, env = self.run.config.settings, self._collector.env
        if settings.normalization == "none":
            return
        before, inputs = self._collector.state(), self.learner.inputs
        rollouts = Collector(
            env, self._design, self.learner.explore, "normalize", settings.seed, self._widening()
        )
        for _ in range(max(_NORMALIZER_STEPS // env.count, min(env.spec.episode_steps, 200))):
            step = rollouts.step()
            self.learner.observe(inputs.state(step.decision.features, step.truth, step.parameters))
        self._collector.load_state(before)

    def _evaluate(self, losses: dict[str, float], board: SummaryWriter) -> None:
        config, steps = self.run.config, self._collector.steps
        settings, env = config.settings, self._scoring_env
        seeds = episode_seeds("select", settings.seed, np.arange(settings.evaluation.episodes))
        scores = score(env, self._design, self.learner.actor.act, seeds)
        if self._metrics:
            base = {name: v for name, v in self._metrics[0].items() if name.startswith("base_")}
        else:
            alone = score(env, config.problem.base_design(), None, seeds)
            base = {f"base_{m.name}": float(alone.of(m).mean()) for m in env.spec.reported}
        row = {
            "steps": steps,
            "seconds": time.monotonic() - self._started,
            **base,
            **{name: value for name, value in scores.summary().items() if name != "episodes"},
            **({} if env.spec.objective == SUCCESS else {"merit": float(scores.merit.mean())}),
            "diverged": self._collector.diverged,
            **self._collector.recent(),
            **{
                f"{name}.{side}": end
                for name, ends in self._reached_ranges().items()
                for side, end in zip(("low", "high"), ends, strict=True)
            },
            **losses,
        }
        self._metrics.append(row)
        self._save()
        for name, value in row.items():
            if name != "steps":
                board.add_scalar(name, value, steps)
        board.flush()

    def _reached_ranges(self) -> dict[str, tuple[float, float]]:
        widening = self._collector.widening
        return {name: term.support for name, term in widening.terms().items()} if widening else {}

    def _best_steps(self) -> int:
        key = "merit" if "merit" in self._metrics[0] else SUCCESS.name
        return int(max(self._metrics, key=lambda row: (row[key], row["mean_return"]))["steps"])

    def _save(self) -> None:
        run, steps = self.run, self._collector.steps
        policy: State = {
            "steps": steps,
            "actor": to_arrays(self.learner.actor.state_dict()),
            "metrics": self._metrics,
        }
        save_checkpoint(run.checkpoint_path(steps), policy)
        if self._best_steps() == steps:
            save_checkpoint(run.checkpoint_path("best"), policy)
        write_metrics(run.path / "metrics.csv", self._metrics)
        # Last, so that everything a resumed run refers to exists.
        rest = {
            "learner": self.learner.state(),
            "collector": self._collector.state(),
            "loop": self._loop.state(),
        }
        save_checkpoint(run.checkpoint_path("latest"), policy | rest)

    def _drop_unfinished_work(self) -> None:
        """Undo an evaluation that was cut off before it reached the latest checkpoint."""
        run = self.run
        if not self._metrics:
            return
        save_checkpoint(run.checkpoint_path("best"), run.checkpoint(self._best_steps()))
        write_metrics(run.path / "metrics.csv", self._metrics)
        for steps in run.checkpoint_steps():
            if steps > self._collector.steps:
                run.checkpoint_path(steps).unlink()

    def _write_result(self) -> dict[str, Any]:
        problem, settings = self.run.config.problem.for_scoring(), self.run.config.settings
        episodes = settings.evaluation.final_episodes
        env = problem.simulate_for_scoring(episodes, settings.engine, settings.threads)
        # Every run is judged on the same test episodes, so that runs can be compared in pairs.
        seeds = episode_seeds("test", 0, np.arange(episodes))
        design, actor, best_steps = self.run.policy("best")
        result = {
            "format_version": RESULT_VERSION,
            "steps": self._collector.steps,
            "best_steps": best_steps,
            "diverged": self._collector.diverged,
            "base": score(env, problem.base_design(), None, seeds).summary(),
            "residual": score(env, design, actor, seeds).summary(),
        }
        if ranges := self._reached_ranges():
            result["reached_ranges"] = ranges
        result["seconds"] = round(time.monotonic() - self._started, 1)
        write_json(self.run.path / "result.json", result)
        return result


def check_device(name: str) -> None:
    kind = name.partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise UserError(f"unknown device '{name}'. Valid: cpu, cuda")
    if kind == "cuda" and not torch.cuda.is_available():
        raise UserError("device=cuda needs a GPU and a CUDA build of torch; use device=cpu")
