"""From the `env` and `randomization` of a config to a task, its base and its simulations."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from residual_rl.config import frozen_policies, project, references
from residual_rl.config.search import Search
from residual_rl.config.source_digests import StoredNumbers
from residual_rl.config.sources import edit_error, source_digests
from residual_rl.config.stored_names import check_stored_env
from residual_rl.config.tunables import numbers_of
from residual_rl.config.wrapping import wrapped_base
from residual_rl.config.written_params import written_params
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.base_policy import BasePolicy, NoBase
from residual_rl.core.chunked_base import Chunks
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.seeds import MAX_EPISODES
from residual_rl.core.settings import convert, parse, within
from residual_rl.core.spec import TaskSpec
from residual_rl.core.vision import Vision
from residual_rl.learn.wide_observations import most_simulations
from residual_rl.robot.limits import RunLimits
from residual_rl.storage import kept_networks
from residual_rl.storage.bundle import Bundle
from residual_rl.storage.estimator import onnx_estimator
from residual_rl.storage.manifest import MANIFEST, Manifest, unpacked
from residual_rl.storage.migrations import with_success_rule
from residual_rl.storage.network_base import bundle_base, onnx_base, onnx_policy
from residual_rl.task.randomization import Randomization, Term
from residual_rl.task.task import Task

if TYPE_CHECKING:
    from residual_rl.sim.batch_env import BatchEnv

SCORED_TOGETHER = 256
_DEFAULT_BOUND = 0.5  # of half an entry's range
# These keys of `env` belong to the policy, so they cannot change after training.
POLICY_KEYS = (
    *("name", "task", "base", "base_params", "base_options", "base_ranges", "base_chunks"),
    *("bounds", "hidden", "residual_off_in", "rescale_actions", "found_numbers", "info_keys"),
)


@dataclass(frozen=True)
class DefaultEpisodes:
    """How many episodes score a policy, and a point of a sweep."""

    scoring: int = within(1, MAX_EPISODES, default=1000)
    sweep: int = within(0, 100_000, default=40)


@dataclass(frozen=True, kw_only=True)
class EnvSettings:
    """The keys that every `env` has. Any other key, or one that it has too, is its task's."""

    name: str
    task: str
    base: str
    base_params: dict[str, float] = field(default_factory=dict)
    written_params: dict[str, dict[str, float]] | None = None  # noted when a run begins
    found_numbers: dict[str, str] | None = None  # likewise: where in the source each of them is
    base_options: dict[str, Any] = field(default_factory=dict)
    base_ranges: dict[str, tuple[float, ...]] = field(default_factory=dict)
    base_chunks: Chunks = field(default_factory=Chunks)
    bounds: dict[str, float] = within(0.0, default_factory=dict)
    limits: dict[str, float | None] = field(default_factory=dict)
    guards: RunLimits = field(default_factory=RunLimits)
    action_repeat: int = within(1, 100, default=1)
    rescale_actions: bool = False
    vision: Vision = field(default_factory=Vision)
    hidden: tuple[str, ...] = ()
    residual_off_in: tuple[str | int, ...] | None = None  # by default the base's `resting`
    default_steps: dict[str, int] = within(1)
    default_episodes: DefaultEpisodes = field(default_factory=DefaultEpisodes)
    default_search: Search = field(default_factory=Search)
    note: str = ""

    @property
    def phases_off(self) -> list[str]:
        """`residual_off_in` as text, since a wrapped controller may number its phases."""
        return [str(phase) for phase in self.residual_off_in or ()]


@dataclass(frozen=True)
class Experiment:
    """A task under a randomization, with the scripted controller that it starts from.

    files: where the networks are that the settings name.
    """

    settings: EnvSettings
    task: Task
    base: type[BasePolicy] = field(compare=False)
    randomization: Randomization
    files: Mapping[str, Path] = field(default_factory=dict, compare=False)

    @classmethod
    def from_config(
        cls, env: object, randomization: object, holder: Path | None = None
    ) -> "Experiment":
        """`holder` is the run or bundle in which the config is stored."""
        if not isinstance(env, Mapping) or "task" not in env:
            raise UserError("the config names no task; choose one with +env=NAME")
        if holder is not None:
            env = with_success_rule(env)
        task_type = references.task_class(convert(str, env["task"], "env.task"))
        own = [f.name for f in dataclasses.fields(task_type)]  # type: ignore[arg-type]
        valid = dict.fromkeys([*(f.name for f in dataclasses.fields(EnvSettings)), *own])
        for key in env:
            if key not in valid:
                raise unknown_name("setting", f"env.{key}", (f"env.{name}" for name in valid))
        settings = parse(EnvSettings, {k: v for k, v in env.items() if k not in own}, "env")
        if re.search(r"[/\\\x00]", settings.name):  # it becomes part of a folder's name
            raise UserError(f"env.name must be a name with no slash, not {settings.name!r}")
        task = parse(task_type, {k: v for k, v in env.items() if k in own}, "env")
        if task.imports:
            project.trusted_folder(task.imports)
        experiment = cls(settings, task, NoBase, parse_terms(randomization))
        return (
            experiment._with_estimator(holder)
            ._with_base(holder)
            .with_base_params(settings.base_params)
            ._with_written_params(holder)
        )

    def _with_written_params(self, holder: Path | None) -> "Experiment":
        named = self.settings
        if holder is not None or named.written_params is not None:
            return self
        written = written_params(named.name, named.base, self.base)
        return dataclasses.replace(
            self, settings=dataclasses.replace(named, written_params=written)
        )

    def _with_estimator(self, holder: Path | None) -> "Experiment":
        named = self.settings.vision.estimator
        if named is None:
            return self
        path, kept_name = kept_networks.locate(named, holder, "estimator")
        return dataclasses.replace(self.with_vision(estimator=kept_name), files={kept_name: path})

    def with_vision(self, **changes: Any) -> "Experiment":
        """Return the experiment with these settings of `env.vision` changed."""
        vision = dataclasses.replace(self.settings.vision, **changes)
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, vision=vision))

    def with_guards(self, **changes: Any) -> "Experiment":
        """Return the experiment with these settings of `env.guards` changed."""
        guards = dataclasses.replace(self.settings.guards, **changes)
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, guards=guards))

    def _with_base(self, holder: Path | None) -> "Experiment":
        named = self.settings
        rescale = self.settings.rescale_actions
        chunks = named.base_chunks
        is_frozen = chunks != Chunks() or named.base == frozen_policies.LEROBOT
        if references.is_code(named.base) and is_frozen:
            policy = frozen_policies.code_policy(named.base, named.base_options, chunks, self.task)
            base = frozen_policies.chunked_base(named.base, policy, chunks, rescale)
            return dataclasses.replace(self, base=base)
        if references.is_code(named.base):
            return self._with_coded_base(holder)
        path, kept_name = kept_networks.locate(named.base, holder, "base")
        if is_frozen:
            if path.is_dir():
                raise UserError("a bundle gives one action at a time; leave out env.base_chunks")
            policy = onnx_policy(path, self.spec)
            base = frozen_policies.chunked_base(path.name, policy, chunks, rescale)
        elif path.is_dir():
            base = bundle_base(open_bundle(path)[0], self.spec)
        else:
            base = onnx_base(path, self.spec, rescale)
        return dataclasses.replace(
            self,
            settings=dataclasses.replace(named, base=kept_name),
            base=base,
            files={**self.files, kept_name: path},
        )

    def _with_coded_base(self, holder: Path | None) -> "Experiment":
        named = self.settings
        batched = references.base_class(named.base)
        if batched is not None:
            if named.base_options or named.base_ranges:
                raise UserError(
                    "env.base_options and env.base_ranges are for a wrapped controller; "
                    f"give {named.base} env.base_params instead"
                )
            if holder is None and named.residual_off_in is None:
                named = dataclasses.replace(named, residual_off_in=batched.resting)
            return dataclasses.replace(self, settings=named, base=batched)
        if holder is not None and named.found_numbers is None:  # an older run retuned arguments
            named = dataclasses.replace(named, found_numbers={})
        base, task = wrapped_base(named, self.task)
        if named.residual_off_in:
            base = base.telling_apart(named.phases_off)
        numbers = numbers_of(base)
        if named.found_numbers is None and numbers is not None:
            places = {name: number.place for name, number in numbers.rewritten.items()}
            named = dataclasses.replace(named, found_numbers=places)
        return dataclasses.replace(self, settings=named, task=task, base=base)

    @property
    def spec(self) -> TaskSpec:
        """The task as a controller meets it."""
        limits = {name: v for name, v in self.settings.limits.items() if v is not None}
        return self.task.spec.repeated(self.settings.action_repeat).limited(limits)

    @property
    def is_users_own(self) -> bool:
        """Whether the task is a project's or a Gymnasium environment, of a speed unknown to us."""
        return bool(references.own_reference(self.settings.task)) or self.spec.codec is not None

    def to_config(self) -> dict[str, Any]:
        """Return `env` and `randomization` with every default written out."""
        terms = {name: term.to_config() for name, term in self.randomization.items()}
        options = dataclasses.asdict(self.task)  # type: ignore[call-overload]
        return {"env": {**dataclasses.asdict(self.settings), **options}, "randomization": terms}

    def keep_files_in(self, folder: Path) -> None:
        """Copy the networks that the settings name into a run's or a bundle's folder."""
        for name, path in self.files.items():
            kept_networks.keep(path, folder / name)

    def source_digests(self) -> dict[str, str]:
        """Return a digest of each of the user's files and objects that it needs, by name."""
        settings = self.settings
        parameters = tuple((settings.written_params or {}).get("code", ()))
        numbers = numbers_of(self.base)
        literals = [one.literal for one in numbers.parameters if one.literal] if numbers else []
        stored = StoredNumbers.of(parameters, literals)
        return source_digests(self.task, (settings.task, settings.base), stored)

    def edited_sources(self, trained_with: Mapping[str, str]) -> list[str]:
        """Return the names of those that no longer have the digests that they had at training."""
        now = self.source_digests() if trained_with else {}
        return sorted(name for name, then in trained_with.items() if now.get(name, then) != then)

    def edited_numbers(self, found: Sequence[Mapping[str, Any] | None]) -> list[str]:
        """Return the files in which a number is neither what training began with nor `found`.

        An argument's default is not among them, as its edits have rules of their own.
        """
        numbers = numbers_of(self.base)
        then = [(self.settings.written_params or {}).get("code"), *found]
        edited = {self.settings.base.partition(":")[0]} if numbers and numbers.lost else set()
        for name, number in numbers.rewritten.items() if numbers else ():
            known = [float(one[name]) for one in then if one and name in one]
            if number.literal and self.base.tunables[name].default not in known:
                edited.add(number.literal.file.path.name)
        return sorted(edited)

    def plant(self) -> "Experiment":
        """Return the robot alone: it has no base, and takes a command in each of its own steps."""
        settings = EnvSettings(
            name=self.settings.name, task=self.settings.task, base="none", default_steps={}
        )
        vision = self.settings.vision
        files = {}
        if vision.estimator is not None:  # by its path, so that another process finds it
            path = self.files[vision.estimator].resolve()
            vision = dataclasses.replace(vision, estimator=str(path))
            files = {str(path): path}
        settings = dataclasses.replace(settings, vision=vision, guards=self.settings.guards)
        return Experiment(settings, self.task, NoBase, self.randomization, files)

    def with_base_params(self, params: Mapping[str, float]) -> "Experiment":
        """Return the experiment with these base parameters changed, and all written out."""
        complete = self.base.complete_params({**self.settings.base_params, **params})
        values = {name: float(value) for name, value in complete.items()}
        settings = dataclasses.replace(self.settings, base_params=values)
        return dataclasses.replace(self, settings=settings)

    def base_controller_spec(self) -> ControllerSpec:
        """Return the controller that is the scripted base alone."""
        return ControllerSpec(self.spec, self.base, self.settings.base_params, bounds={})

    def controller_spec(
        self, history: int, memory: int = 0, pixels: bool = False, clock: bool = False
    ) -> ControllerSpec:
        """Return the controller that is the base with a residual."""
        settings = self.settings
        spec = self.spec
        absent = set(self.task.optional) - {*spec.action.names, *spec.observation.names}
        controller_spec = ControllerSpec(
            spec,
            self.base,
            settings.base_params,
            self._bounds({k: v for k, v in settings.bounds.items() if k not in absent}),
            history,
            [name for name in (*settings.hidden, *self.task.unobservable) if name not in absent],
            settings.phases_off,
            memory,
            self.camera_settings() if pixels else None,
            clock,
        )
        if not controller_spec.residual_size:
            raise UserError("every entry of env.bounds is 0, so nothing can be learned; raise one")
        if not controller_spec.open_phases.any():
            raise UserError(
                "env.residual_off_in names every phase, so nothing can be learned; leave one out"
            )
        return controller_spec

    def require_bounds_apply(self, typed: Sequence[str] = ()) -> None:
        """Raise `UserError` if `env.bounds` names a kind of command that these options lack.

        A task's own bounds may cover several kinds, so one that is left over counts only if the
        caller `typed` it, or if no other bound remains.
        """
        bounds = self.settings.bounds
        names = self.spec.action.names
        absent = [name for name in bounds if name in self.task.optional and name not in names]
        if len(absent) < len(bounds):
            absent = [name for name in absent if f"env.bounds.{name}" in typed]
        if absent:
            raise UserError(
                f"env.bounds.{absent[0]} does not apply, because the commands are "
                f"{', '.join(names)}. Give the largest correction with +env.bounds.{names[0]}=SIZE"
            )

    def camera_settings(self) -> Vision:
        """Return `env.vision`. Raise `UserError` unless it has cameras and entries to estimate."""
        if not (self.settings.vision.cameras and self.settings.vision.estimates):
            raise UserError(
                "this task has no camera set up; give env.vision.cameras and env.vision.estimates"
            )
        return self.settings.vision

    def _bounds(self, given: Mapping[str, float]) -> Mapping[str, float]:
        """Return them in the action's own units. If none is given, each entry gets the default."""
        action = self.spec.action
        half_range = self.spec.action_half_range
        if given and not self.settings.rescale_actions:
            return given
        is_discrete = self.spec.codec and self.spec.codec.choices
        default = 1.0 if self.base is NoBase else 2.0 if is_discrete else _DEFAULT_BOUND
        return {
            action.entries[index]: share * half_range[index]
            for group, share in (given or dict.fromkeys(action.names, default)).items()
            for index in action.indices([group], "action group")
        }

    def with_every_action(self) -> "Experiment":
        """Let a policy with no base move the groups too that a residual leaves to the base."""
        bounds = {group: bound or 1.0 for group, bound in self.settings.bounds.items()}
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, bounds=bounds))

    def from_scratch(self) -> "Experiment":
        """With no base, the network has the whole range of each group that it may move."""
        spec = self.spec
        bounds = dict(self.settings.bounds)
        for group in filter(bounds.get, {*spec.action.names, *spec.action.entries}):
            widest = float(spec.action_half_range[spec.action.indices([group])].max())
            bounds[group] = 1.0 if self.settings.rescale_actions else widest
        settings = dataclasses.replace(
            self.settings, base_params={}, bounds=bounds, residual_off_in=()
        )
        return dataclasses.replace(self, settings=settings, base=NoBase)

    def simulate(self, count: int, engine: str, threads: int) -> "BatchEnv":
        """Return a batch of simulations of the task under the randomization, not yet reset.

        Args:
            count: how many.
            engine: one of the task's `engines`, such as "mujoco".
            threads: for physics; 0 uses every core.
        """
        from residual_rl.sim.batch_env import BatchEnv

        repeat = self.settings.action_repeat
        vision = self.settings.vision
        estimator = None
        if vision.estimator is not None:
            estimator = onnx_estimator(self.files[vision.estimator], vision, self.spec.observation)
        terms = self.randomization
        limits = self.settings.guards
        env = BatchEnv(self.task, terms, count, engine, threads, repeat, vision, estimator, limits)
        env.spec = self.spec  # which has the limits too
        return env

    def simulate_for_scoring(self, episodes: int, engine: str, threads: int) -> "BatchEnv":
        """Return a batch that plays this many episodes, in waves if they are many."""
        return self.simulate_up_to(min(episodes, SCORED_TOGETHER), engine, threads)

    def simulate_up_to(self, count: int, engine: str, threads: int) -> "BatchEnv":
        """As `simulate`, but with fewer than `count` if the engine or the memory holds no more."""
        from residual_rl.sim.backends.engines import fitting_batch

        count = most_simulations(self.spec, fitting_batch(engine, count))
        return self.simulate(count, engine, threads)

    def for_scoring(self) -> "Experiment":
        """Return the experiment with the episodes on which a result is judged."""
        unseen = self.with_vision(texture_set=self.settings.vision.texture_set + 1)
        return dataclasses.replace(unseen, task=self.task.for_scoring())


def parse_terms(config: object) -> Randomization:
    """Return the checked terms of a config's `randomization`, without any that are null."""
    if not isinstance(config, Mapping | None):
        raise UserError(f"randomization must map names to terms, not {config!r}")
    given = {str(name): term for name, term in (config or {}).items()}
    whole = [name for name, t in given.items() if isinstance(t, Mapping) and "parameter" in t]
    terms = {}
    for name, term in given.items():
        if name not in whole and isinstance(term, Mapping):
            raise unknown_name("randomization term", name, whole)
        if term is not None:
            terms[name] = parse(Term, term, f"randomization.{name}")
            terms[name].check(f"randomization.{name}")
    return terms


def open_bundle(folder: str | Path) -> tuple[Bundle, Experiment]:
    """Return a bundle, checked against its manifest, and the experiment that it was trained on."""
    path = Path(folder).expanduser()
    if not (path / MANIFEST).is_file():
        cause = f"has no {MANIFEST}" if path.exists() else "does not exist"
        raise UserError(f"{path} {cause}; name a folder that residual_rl.export wrote")
    manifest = Manifest.read(path)
    try:
        check_stored_env(manifest.env, path)
        experiment = Experiment.from_config(manifest.env, manifest.randomization, path)
        learned = experiment.from_scratch() if manifest.base == "none" else experiment
        controller_spec = learned.controller_spec(
            manifest.history, manifest.memory, manifest.pixels, manifest.clock
        )
        if manifest.adaptation is not None:
            state = unpacked(manifest.adaptation)
            adaptation = Adaptation.from_state(controller_spec.spec, state)
            controller_spec = controller_spec.adapted(adaptation)
    except ValueError as error:
        raise UserError(f"{path / MANIFEST}: {error}") from None
    edited = experiment.edited_sources(manifest.sources or {})
    edited = edited or experiment.edited_numbers(
        [controller_spec.base_params, manifest.retuned_params]
    )
    if edited:
        raise edit_error(edited, path)
    return Bundle(path, manifest, controller_spec), experiment
