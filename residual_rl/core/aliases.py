"""The names of earlier releases, and what each is called now. No other file knows an old name.

To rename a module, a class, a setting or a checkpoint's entry, add a row here.
Module names are relative to `residual_rl`.
"""

import importlib
import importlib.abc
import importlib.machinery
import operator
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

MOVED_MODULES = {
    "cluster.parcel": "training.cluster.worker_payload",
    "cluster.placement": "training.cluster.placement",
    "cluster.sharded_env": "training.cluster.sharded_env",
    "cluster.workers": "training.cluster.workers",
    "core.files": "storage.files",
    "core.gait": "core.measures",
    "core.kinematics": "tasks.kinematics",
    "core.randomization": "tasks.randomization",
    "core.rig": "tasks.rig",
    "core.task": "tasks.task",
    "demonstrations.demonstration": "data.demonstration",
    "demonstrations.fitting": "data.demonstrations.fitting",
    "demonstrations.hdf5": "data.formats.hdf5",
    "demonstrations.lerobot": "data.formats.lerobot",
    "demonstrations.logs": "data.formats.episode_logs",
    "demonstrations.minari": "data.formats.minari",
    "demonstrations.npz": "data.formats.npz",
    "demonstrations.sources": "data.demonstrations.sources",
    "demonstrations.summary": "data.demonstrations.summary",
    "demonstrations.tables": "data.formats.arrow",
    "demonstrations.teleoperation": "data.demonstrations.teleoperation",
    "deploy.bundle": "storage.bundle",
    "deploy.estimator": "storage.estimator",
    "deploy.log": "storage.log",
    "deploy.manifest": "storage.manifest",
    "deploy.network_base": "storage.network_base",
    "learn.choices": "learn.discrete_actions",
    "learn.episode_buffers": "learn.buffers.episode_buffers",
    "learn.eyes": "learn.networks.image_encoder",
    "learn.hindsight": "learn.buffers.hindsight",
    "learn.keeper": "learn.buffers.episode_selector",
    "learn.normalizer": "learn.networks.normalizer",
    "learn.onnx_graph": "learn.networks.onnx_export",
    "learn.parameter_noise": "learn.networks.parameter_noise",
    "learn.popart": "learn.networks.popart",
    "learn.recorded": "learn.buffers.recorded",
    "learn.recorder": "learn.buffers.recorder",
    "learn.replay": "learn.buffers.replay",
    "learn.trajectories": "learn.buffers.trajectories",
    "learn.widening": "learn.automatic_randomization",
    "models.model_task": "toolkit.model_task",
    "models.outfitting": "models.actuators",
    "models.scaffold": "toolkit.scaffold",
    "models.staging": "models.scene_building",
    "recordings.channels": "data.channels",
    "recordings.column_map": "data.recordings.column_map",
    "recordings.csv_file": "data.formats.csv_file",
    "recordings.lerobot": "data.formats.lerobot",
    "recordings.resampling": "data.recordings.resampling",
    "recordings.ros_bag": "data.formats.ros_bag",
    "recordings.sources": "data.recordings.sources",
    "recordings.units": "data.units",
    "runs.base_params": "config.base_params",
    "runs.bundles": "config.experiment",
    "runs.catalog": "config.catalog",
    "runs.checking": "analysis.checking",
    "runs.checkpoint": "storage.checkpoint",
    "runs.comparison": "analysis.comparison",
    "runs.config": "config.run_config",
    "runs.demo_feed": "training.demo_feed",
    "runs.demonstrating": "training.demo_recording",
    "runs.exporting": "deploy.exporting",
    "runs.finetuning": "training.finetuning",
    "runs.folder": "config.run",
    "runs.grouping": "analysis.grouping",
    "runs.head_start": "training.pretraining",
    "runs.history": "training.history",
    "runs.identifying": "analysis.identifying",
    "runs.image_sets": "training.image_sets",
    "runs.judging": "analysis.judging",
    "runs.kept_networks": "storage.kept_networks",
    "runs.metrics": "storage.metrics",
    "runs.outputs": "storage.outputs",
    "runs.problem": "config.experiment",
    "runs.progress": "core.progress",
    "runs.project": "config.project",
    "runs.randomization_file": "config.randomization_file",
    "runs.references": "config.references",
    "runs.registration": "config.registration",
    "runs.retuning": "analysis.retuning",
    "runs.selection": "training.checkpoint_selector",
    "runs.study": "analysis.study",
    "runs.training": "training.trainer",
    "runs.trials": "deploy.trials",
    "runs.yaml_files": "storage.yaml_files",
    "sim.bullet_drives": "sim.backends.bullet_drives",
    "sim.bullet_engine": "sim.backends.bullet_engine",
    "sim.bullet_model": "sim.backends.bullet_model",
    "sim.bullet_world": "sim.backends.bullet_world",
    "sim.engines": "sim.backends.engines",
    "sim.gymnasium_engine": "sim.backends.gymnasium_engine",
    "sim.mujoco_engine": "sim.backends.mujoco_engine",
    "sim.mujoco_parameters": "sim.backends.mujoco_parameters",
    "stand_ins.dynamixel": "deploy.stand_ins.dynamixel",
    "stand_ins.faults": "deploy.stand_ins.faults",
    "stand_ins.plant": "deploy.stand_ins.plant",
    "stand_ins.ros2": "deploy.stand_ins.ros2",
    "stand_ins.server": "deploy.stand_ins.server",
    "stand_ins.sim": "deploy.stand_ins.sim",
    "stand_ins.trifinger": "deploy.stand_ins.trifinger",
}
REMOVED_PACKAGES = ("cluster", "demonstrations", "recordings", "runs", "stand_ins")

# For each of today's modules: an old name in it, and the new one, as "name" or "module:name".
RENAMED = {
    "analysis.scoring": {"MAX_EPISODES": "core.seeds:MAX_EPISODES"},
    "config.experiment": {"Problem": "Experiment", "is_bundle": "storage.bundle:is_bundle"},
    "config.run_config": {"with_advice": "with_task_defaults"},
    "core.controller": {"Design": "ControllerSpec"},
    "deploy.guards": {
        "GuardSettings": "deploy.guard_settings:GuardSettings",
        "Familiarity": "OutOfDistributionGuard",
        "PunctualActor": "DeadlineGuard",
    },
    "learn.automatic_randomization": {
        "Widening": "AutomaticRandomization",
        "WideningSettings": "AdrSettings",
    },
    "learn.buffers.episode_selector": {"Keeper": "EpisodeSelector"},
    "learn.discrete_actions": {"table_for": "discrete_action_set"},
    "learn.networks": {
        "ActorNetwork": "learn.networks.actors_and_critics:ActorNetwork",
        "Critics": "learn.networks.actors_and_critics:Critics",
        "HashActor": "learn.networks.actors_and_critics:HashActor",
        "Layers": "learn.networks.actors_and_critics:Layers",
        "mlp": "learn.networks.actors_and_critics:mlp",
        "TableActor": "learn.networks.actors_and_critics:DiscreteActor",
    },
    "learn.networks.image_encoder": {"Eyes": "ImageEncoder", "ActorEyes": "ActorImageEncoder"},
    "models.actuators": {"outfit": "add_actuators"},
    "models.scene_building": {"Stage": "ModelScene", "stage": "build_scene"},
    "training.checkpoint_selector": {"CheckpointSelector": "CheckpointSelector"},
    "training.cluster.worker_payload": {"Parcel": "WorkerPayload"},
    "training.pretraining": {"HeadStart": "Pretraining"},
}

# For each of today's modules: an old "Class.member", and the member's new name.
RENAMED_MEMBERS = {
    "config.experiment": {
        "Experiment.base_design": "base_controller_spec",
        "Experiment.design": "controller_spec",
        "Experiment.seeing": "camera_settings",
    },
    "config.run_config": {"RunConfig.design": "controller_spec", "RunConfig.problem": "experiment"},
    "core.controller": {"Controller.design": "controller_spec"},
    "storage.bundle": {"Bundle.design": "controller_spec"},
}

# Settings, as they are typed, written in a project's YAML, or stored with a run or a bundle.
RENAMED_SETTINGS = {
    "env.vision.shake_m": "env.vision.perturbation_m",
    "env.vision.shake_rad": "env.vision.perturbation_rad",
    "guards.unfamiliar_margin": "guards.out_of_distribution_margin",
    "widening": "adr",
}

# The checkpoint format keeps these names on disk. The code knows each by the second.
CHECKPOINT_KEYS = {
    "eyes": "image_encoder",
    "shake": "perturbation",
    "shaken": "perturbed_actor",
    "table": "action_set",
    "widening": "adr",
}

_PACKAGE = "residual_rl."
_SWAPPED_KEYS = CHECKPOINT_KEYS | {new: old for old, new in CHECKPOINT_KEYS.items()}


def current_key(key: str) -> str:
    """Return today's name of a dotted setting, such as `adr.most` for `widening.most`."""
    for old, new in RENAMED_SETTINGS.items():
        if f"{key}.".startswith(f"{old}."):
            return new + key.removeprefix(old)
    return key


def former_keys(keys: Iterable[str]) -> Iterator[str]:
    """Yield the old names by which these dotted settings can also be given."""
    for key in keys:
        for old, new in RENAMED_SETTINGS.items():
            if f"{key}.".startswith(f"{new}."):
                yield old + key.removeprefix(new)


def with_current_keys(settings: Mapping[str, Any], where: str = "") -> dict[str, Any]:
    """Return one level of a config under today's names.

    Args:
        settings: the mapping found at `where`.
        where: its dotted path in the config; empty at the top.

    Returns:
        A copy. A value under an old name wins, since the new name may be a shipped default.
    """
    prefix, result = f"{where}." if where else "", dict(settings)
    for name, value in settings.items():
        if (new := RENAMED_SETTINGS.get(f"{prefix}{name}")) is not None:
            new = new.removeprefix(prefix)
            del result[name]
            if isinstance(value, Mapping) and isinstance(result.get(new), Mapping):
                value = {**result[new], **value}
            result[new] = value
    return result


def swapped_checkpoint_key(key: Any) -> Any:
    """Return a checkpoint entry's name in the code for its name on disk, or the reverse."""
    if not isinstance(key, str):
        return key
    first, dot, rest = key.partition(".")
    return _SWAPPED_KEYS.get(first, first) + dot + rest


def install() -> None:
    """Make the old module and class names importable. Nothing is imported until it is asked for."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
    for name in {*RENAMED, *RENAMED_MEMBERS}:
        if (module := sys.modules.get(_PACKAGE + name)) is not None:
            _add_old_names(module)


def _add_old_names(module: ModuleType) -> None:
    own = module.__name__.removeprefix(_PACKAGE)

    def find(name: str) -> Any:
        if (new := RENAMED.get(own, {}).get(name)) is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        home, _, new = new.rpartition(":")
        return getattr(importlib.import_module(_PACKAGE + (home or own)), new)

    vars(module)["__getattr__"] = find
    for old, new in RENAMED_MEMBERS.get(own, {}).items():
        owner, member = old.split(".")
        setattr(getattr(module, owner), member, property(operator.attrgetter(new)))


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not fullname.startswith(_PACKAGE):
            return None
        name = fullname.removeprefix(_PACKAGE)
        if name in MOVED_MODULES:
            return importlib.machinery.ModuleSpec(fullname, _MovedModuleLoader())
        if name in REMOVED_PACKAGES:
            return importlib.machinery.ModuleSpec(fullname, None, is_package=True)
        if name not in RENAMED and name not in RENAMED_MEMBERS:
            return None
        spec = importlib.machinery.PathFinder.find_spec(fullname, path)
        if spec is not None and spec.origin is not None:
            spec.loader = _LoaderWithOldNames(fullname, spec.origin)
        return spec


class _MovedModuleLoader(importlib.abc.Loader):
    def exec_module(self, module: ModuleType) -> None:
        # `import` returns whatever sys.modules holds afterwards, so both names give one module.
        new = MOVED_MODULES[module.__name__.removeprefix(_PACKAGE)]
        sys.modules[module.__name__] = importlib.import_module(_PACKAGE + new)


class _LoaderWithOldNames(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _add_old_names(module)
