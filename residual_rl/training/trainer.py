"""Drives a training loop: has it evaluated, keeps its checkpoints, and scores the result."""

import collections
import copy
import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from tqdm import tqdm

from residual_rl.analysis.scoring import Contender
from residual_rl.analysis.tuning.changes import write_patch
from residual_rl.config.recipe import EARLY_STAGES, Stage, StageRecord, joined_terms
from residual_rl.config.run import Run
from residual_rl.config.tuned_patch import PATCH_FILE
from residual_rl.core.arrays import State
from residual_rl.core.cores import available_cores
from residual_rl.core.errors import UserError
from residual_rl.core.progress import progress_bar, say
from residual_rl.learn.algorithms import learner_type
from residual_rl.learn.automatic_randomization import AutomaticRandomization
from residual_rl.learn.collector import Collector
from residual_rl.learn.inputs import Inputs
from residual_rl.learn.learner import to_arrays
from residual_rl.learn.off_policy import OffPolicyLoop
from residual_rl.learn.on_policy import OnPolicyLoop
from residual_rl.storage.files import write_json
from residual_rl.storage.metrics import Board
from residual_rl.training.checkpoint_selector import Evaluator, LocalEvaluator
from residual_rl.training.demo_feed import DemoFeed, save_episodes
from residual_rl.training.final_scores import final_scores
from residual_rl.training.history import History
from residual_rl.training.placement import Placement
from residual_rl.training.pretraining import Pretraining
from residual_rl.training.recipe.stages import Stages
from residual_rl.training.recipe.summary import stage_lines
from residual_rl.training.stopping import has_stopped_gaining
from residual_rl.training.timing.timekeeper import Timekeeper

RESULT_VERSION = 2
_LOOPS: dict[str, Any] = {"on_policy": OnPolicyLoop, "off_policy": OffPolicyLoop}


@dataclasses.dataclass(frozen=True)
class _Moment:
    """A run as it was when an evaluation began."""

    evaluator: Evaluator
    row: dict[str, float]
    actor: State
    rest: State


class Training:
    """Building one checks the whole config and writes nothing.

    Args:
        run: what to train.
        placement: where its episodes are played; by default in this process.
        typed: the settings that the caller gave, which a time limit leaves as they are.
        spent_s: the time that the command has taken so far, which counts towards that limit.
    """

    def __init__(
        self,
        run: Run,
        placement: Placement | None = None,
        typed: Sequence[str] = (),
        spent_s: float = 0.0,
    ) -> None:
        self._started = time.monotonic()
        self._typed = typed
        self._spent_s = spent_s
        self._timekeeper = Timekeeper(run, self._elapsed)
        self.run = run
        self.history = History(run)
        self._placement = placement = placement or Placement()
        config = run.config
        settings = run.config.settings
        check_device(settings.device)
        # Networks this small gain nothing from more, and results then repeat at any `threads`.
        torch.set_num_threads(1)
        self._build_simulations()
        self._idle = placement.evaluators(config)
        self._waiting: collections.deque[_Moment] = collections.deque()
        self._build_learner()

    def _build_simulations(self) -> None:
        """Set up those that the residual trains in, with any errors that the early stages found."""
        config = self.run.config
        terms = config.settings.adr.widest(config.experiment.randomization)
        terms = {**terms, **joined_terms(config.record.findings if config.record else ())}
        widest = dataclasses.replace(config.experiment, randomization=terms)
        self._simulations = self._placement.simulations(config, widest)

    def _build_learner(self) -> None:
        """Set up the residual stage, over what the early stages have made so far."""
        config = self.run.config
        settings = self.run.config.settings
        self._controller_spec = controller_spec = config.controller_spec()
        terms = config.experiment.randomization
        adr = None
        layout = self._simulations.blocks[0].parameter_layout
        inputs = Inputs(controller_spec, layout, settings.privileged_critic, settings.symmetry)
        self.learner = learner_type(config.algo.name)(
            config.algo, inputs, settings.normalization_floor, settings.seed, settings.device
        )
        self.learner.threads = settings.threads or available_cores()
        if settings.adr.enabled:
            adr = AutomaticRandomization(settings.adr, terms, layout, config.algo.envs)
        samplers = self._placement.samplers(config, self._simulations, self.learner)
        replays = bool(settings.replay_failures)
        self._collector = Collector(samplers, "train", settings.seed, adr, replays)
        self._loop = _LOOPS[self.learner.family](
            self.learner, self._collector, settings.penalties, settings.normalization == "running"
        )
        self._feed = DemoFeed(config, controller_spec, layout.size)
        if not self.history.has_begun:
            self._pretraining = Pretraining(config, self._loop, self._feed)

    def restore(self) -> None:
        """Continue from the last sound checkpoint, if the run got as far as writing one."""
        run = self.run
        if not self.history.has_begun:
            self._started -= (
                sum(s.seconds for s in run.config.record.stages) if run.config.record else 0
            )
            return
        run.require_stages()
        state = self.history.last_sound(say)
        is_open_ended = run.config.plan is not None and run.config.plan.open_ended
        if run.config.steps < state["steps"] - run.config.algo.envs and not is_open_ended:
            raise UserError(f"this run already has {state['steps']} steps; give a larger steps=N")
        try:
            self.learner.load_state(state["learner"])
            self._collector.load_state(state["collector"])
            self._loop.load_state(state["loop"])
            self._feed.load_state(state.get("demos", {"taken": []}))
        except (KeyError, ValueError, IndexError, RuntimeError):
            raise run.mismatch("latest") from None
        self.history.rows = state["metrics"]
        self._started -= self.history.rows[-1]["seconds"]

    def finish(self, callback: Callable[[dict[str, Any]], object] | None = None) -> dict[str, Any]:
        """Train up to `steps` or the time limit, write result.json, and return it.

        `callback` gets each evaluation's row. If it returns False, training stops there.
        """
        run = self.run
        self._callback = callback
        self._stopped = False
        evaluation = run.config.evaluation
        with self._timekeeper.keeping_time(self._placement, self._typed):
            if run.config.evaluation != evaluation:
                self._idle = self._placement.evaluators(run.config)
            run.write_config()
            self._run_early_stages()
            self._learn_residual(run.config.steps)
            if not self._stopped:
                self._timekeeper.close()
            return self._write_result()

    def _elapsed(self) -> float:
        return self._spent_s + time.monotonic() - self._started

    def _learn_residual(self, total: int) -> None:
        run = self.run
        collector = self._collector
        timekeeper = self._timekeeper
        (run.path / "checkpoints").mkdir(exist_ok=True)
        rows = self.history.rows
        self.history.drop_unfinished_work()
        board = Board(run.path / "tensorboard", collector.steps + 1)
        course = timekeeper.course(total)
        shown = max([total, *course.plan.cuts]) if total and course.plan else total
        with progress_bar("training", shown, "step", collector.steps) as bar:
            began_s = self._spent_s + rows[0]["seconds"] if rows else None
            if not rows:
                self._follow_schedules(0.0)
                self._evaluate(self._pretraining.prepare())
            began_s = began_s or self._elapsed()
            losses: dict[str, float] = {}
            while course.steps_left(collector.steps):
                self._record(board, bar)
                if self._stopped:
                    break
                if self._has_stopped_gaining(board, bar):
                    say(f"The residual stops at step {collector.steps:,}, as it no longer gains.")
                    break
                self._feed.look_again(self._loop)
                before = collector.steps
                before_s = self._elapsed()
                self._follow_schedules(course.progress(before))
                losses |= self._iterate(course.steps_left(before))
                timekeeper.cut_if_due(course, collector.steps, began_s, self._elapsed() - before_s)
                course = timekeeper.course(total)
                if course.legs_done(collector.steps) > course.legs_done(before):
                    self._record(board, bar, wait_for=int(not self._idle))
                    self._evaluate(losses)
                bar.update(min(collector.steps, shown) - min(before, shown))
            self._record(board, bar, wait_for=len(self._waiting))

    def _has_stopped_gaining(self, board: Board, bar: tqdm) -> bool:
        patience = self.run.config.settings.stages.patience
        if patience is not None:  # or the answer would depend on how quick the evaluators are
            self._record(board, bar, wait_for=len(self._waiting))
        return has_stopped_gaining(self.history.rows, patience)

    def _run_early_stages(self) -> None:
        """Run those that are left."""
        run = self.run
        if run.config.settings.recipe != "full":
            return
        self._stages = stages = Stages(
            run.config, self._keep_stages, self._placement, self._timekeeper.has_time
        )
        if not stages.record.is_complete:
            if stages.run().findings:
                self._build_simulations()
            if run.config.why_no_stages() is None:
                self._build_learner()

    def _keep_stages(self, record: StageRecord, new: list[Stage]) -> None:
        self.run.config = dataclasses.replace(self.run.config, record=record)
        record.save(self.run.path)
        if record.rival is not None:
            write_patch(self.run.path / PATCH_FILE, self.run.config.experiment, record.rival)
        say("\n".join(stage_lines(new, self._controller_spec.spec.objective)))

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

    def _evaluate(self, losses: dict[str, float]) -> None:
        collector = self._collector
        evaluator = self._idle.pop()
        actor = to_arrays(self.learner.actor.state_dict())
        is_first = not (self.history.rows or self._waiting)
        began = time.monotonic()
        evaluator.send("figures", actor, is_first, self._controller_spec.adaptation.state())
        if isinstance(evaluator, LocalEvaluator):  # the first has the base's episodes too
            episodes = self.run.config.evaluation.episodes
            seconds = time.monotonic() - began
            self._timekeeper.note_evaluation((1 + is_first) * episodes, episodes, seconds)
        row = {
            "steps": collector.steps,
            "seconds": time.monotonic() - self._started,
            "diverged": collector.diverged,
            **collector.recent(),
            **{
                f"{name}.{side}": end
                for name, ends in self._reached_ranges().items()
                for side, end in zip(("low", "high"), ends, strict=True)
            },
            **losses,
        }
        rest = {
            "learner": self.learner.state(),
            "collector": collector.state(),
            "loop": self._loop.state(),
            "demos": self._feed.state(),
        }
        if self._waiting or not evaluator.is_done():  # training will go on, and change the replay
            rest = copy.deepcopy(rest)
        self._waiting.append(_Moment(evaluator, row, actor, rest))

    def _record(self, board: Board, bar: tqdm, wait_for: int = 0) -> None:
        """Write out, in order, the evaluations that are done, and at least `wait_for`."""
        rows = self.history.rows
        objective = self._controller_spec.spec.objective
        while self._waiting and (wait_for > 0 or self._waiting[0].evaluator.is_done()):
            moment = self._waiting.popleft()
            wait_for = wait_for - 1
            base = {k: v for first in rows[:1] for k, v in first.items() if k.startswith("base_")}
            when = {key: moment.row[key] for key in ("steps", "seconds")}
            row = when | base | moment.evaluator.receive() | moment.row
            self._idle.append(moment.evaluator)
            episode_selector = getattr(self._loop, "episode_selector", None)
            if episode_selector:
                save_episodes(
                    self.run.path / "best_episodes",
                    episode_selector.best,
                    self.run.config.experiment,
                )
            self.history.add(row, moment.actor, moment.rest)
            board.add(row)
            if self._callback is not None and self._callback(dict(row)) is False:
                self._stopped = True
        if rows:
            now, was = (objective.show(rows[-1][key + objective.name]) for key in ("", "base_"))
            bar.set_postfix_str(f"{objective.label} {now}, base {was}", refresh=False)

    def _reached_ranges(self) -> dict[str, tuple[float, float]]:
        adr = self._collector.adr
        return {name: term.support for name, term in adr.terms().items()} if adr else {}

    def _judge_residual(self, seconds: float) -> Stage:
        """Ship a checkpoint only if it beats the policy that the early stages made."""
        run = self.run
        history = self.history
        steps = self._collector.steps
        shipped = run.checkpoint("best")["steps"]
        if not history.needs_evidence:
            kept = bool(shipped or run.config.settings.cloning.updates)
            return Stage("residual", steps, round(seconds, 1), kept)
        # The last has settled as its rates fell, and the evaluations are too few to rank the rest.
        tried = (int(history.rows[-1]["steps"]), int(history.best["steps"]), shipped)
        policies = {at: Contender("", *run.policy(at)[:2]) for at in tried if at}
        if not policies:
            return Stage("residual", skipped="training was stopped")
        began = time.monotonic()
        winner, trial, spent = self._stages.judge_residual(policies)
        history.make_best(winner)
        seconds = round(seconds + time.monotonic() - began, 1)
        return Stage("residual", steps + spent, seconds, **dataclasses.asdict(trial))

    def _write_result(self) -> dict[str, Any]:
        record = self.run.config.record
        early = record.stages[: len(EARLY_STAGES)] if record else ()
        seconds = time.monotonic() - self._started - sum(stage.seconds for stage in early)
        residual = self._judge_residual(seconds)
        if record and self.history.needs_evidence:
            self._keep_stages(dataclasses.replace(record, stages=(*early, residual)), [residual])
        result = {
            "format_version": RESULT_VERSION,
            "steps": self._collector.steps,
            "diverged": self._collector.diverged,
            **final_scores(self.run, self._placement),
            "stages": [dataclasses.asdict(stage) for stage in (*early, residual)],
        }
        if record and record.findings:
            result["joined_errors"] = [finding.error for finding in record.findings]
        ranges = self._reached_ranges()
        if ranges:
            result["reached_ranges"] = ranges
        result["seconds"] = round(time.monotonic() - self._started, 1)
        write_json(self.run.path / "result.json", result)
        return result


def check_device(name: str) -> None:
    """Raise `UserError` unless torch can use the device, such as "cpu" or "cuda:0"."""
    kind = name.partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise UserError(f"unknown device '{name}'. Valid: cpu, cuda")
    if kind == "cuda" and not torch.cuda.is_available():
        raise UserError("device=cuda needs a GPU and a CUDA build of torch; use device=cpu")
