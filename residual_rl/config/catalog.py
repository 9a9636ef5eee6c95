"""The shipped configs and the project's: which there are, and how they are composed."""

import contextlib
import copy
import functools
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

import residual_rl_conf
from residual_rl.config import project
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.storage.yaml_files import read_yaml

_ROOT = Path(residual_rl_conf.__file__).parent
_HYDRA_LOCK = threading.Lock()


def groups(command: str) -> list[str]:
    """Return the config groups that a command's `--help` offers, such as "env" and "algo"."""
    defaults = yaml.safe_load(command_text(command))["defaults"]
    own = [group for entry in defaults if isinstance(entry, dict) for group in entry]
    # A command that drives a robot takes its task from a bundle or a run.
    return ["env", *own] if own and "robot" not in own else own


def project_configs() -> Path | None:
    """Return the project's conf/ folder, if there is one."""
    root = project.folder()
    return root / "conf" if root is not None and (root / "conf").is_dir() else None


def _files(group: str) -> dict[str, Path]:
    roots = filter(None, (project_configs(), _ROOT))  # a shipped name wins, as it does in Hydra
    paths = (path for root in roots for path in (root / group).glob("*.yaml"))
    return {path.stem: path for path in paths if re.fullmatch(r"[^\W_][\w-]*", path.stem)}


def choices(group: str) -> list[str]:
    """Return the names in a config group, such as "env" or "algo"."""
    return sorted(_files(group))


def require(group: str, name: str) -> None:
    """Raise `UserError` with the valid names, unless the group has this one."""
    if name not in choices(group):
        raise unknown_name(group, name, choices(group))


def read(group: str, name: str) -> dict[str, Any]:
    """Return one file of a group as it is written, without its defaults."""
    require(group, name)
    return read_yaml(_files(group)[name])


def task_config(name: str) -> dict[str, Any]:
    """Return what `+env=name` adds to a command's config, with its `randomization`."""
    require("env", name)
    return composed("task", [f"+env={name}"])


def composed(
    primary: str, choices: Sequence[str], changes: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """Compose a config with Hydra, from the shipped files and the project's.

    Args:
        primary: the file to start from, such as "train".
        choices: Hydra's words for the groups, such as "+env=push" and "algo=td3".
        changes: nested values that replace the files'. They are never interpolated.

    Returns:
        Plain data, with the files' interpolations resolved.
    """
    from hydra.errors import HydraException
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        own = project_configs()
        written = _shipped(primary, tuple(choices)) if own is None else _load(primary, choices, own)
        config = merged(copy.deepcopy(written), _escaped(changes))
        plain: Any = OmegaConf.to_container(
            OmegaConf.create(config), resolve=True, throw_on_missing=True
        )
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(f"cannot read the configs: {' '.join(str(error).split())}") from None
    return plain


@functools.cache
def _shipped(primary: str, choices: tuple[str, ...]) -> dict[str, Any]:
    """Hydra is slow to compose, and only a project's files change while a program runs."""
    return _load(primary, choices, None)


def _load(primary: str, choices: Sequence[str], own: Path | None) -> dict[str, Any]:
    import hydra
    from omegaconf import OmegaConf

    with _hydra_of_our_own():
        loaded = hydra.compose(primary, [*search_path_words(own), *choices])
    written: Any = OmegaConf.to_container(loaded)
    return written


@contextlib.contextmanager
def _hydra_of_our_own() -> Iterator[None]:
    """Hydra keeps its state in globals. Those of a program that uses it are put back afterwards."""
    import hydra
    from hydra.core.global_hydra import GlobalHydra
    from hydra.core.utils import JobRuntime
    from hydra.version import VersionBase

    with _HYDRA_LOCK:
        theirs = GlobalHydra.instance()
        their_version = copy.copy(VersionBase.instance())
        their_job = JobRuntime().get("name")
        GlobalHydra.set_instance(copy.copy(theirs))
        GlobalHydra.instance().clear()
        try:
            hydra.initialize_config_dir(str(_ROOT), their_job, version_base="1.3")
            yield
        finally:
            GlobalHydra.set_instance(theirs)
            VersionBase.set_instance(their_version)


def search_path_words(own: Path | None) -> list[str]:
    """Return the overrides that make Hydra look in a project's conf/ after the shipped configs."""
    from residual_rl.config.project_source import search_path_of

    return [] if own is None else [f"hydra.searchpath=[{quoted(search_path_of(own))}]"]


def quoted(text: str) -> str:
    """Return the text as a value that Hydra's override grammar takes literally."""
    # Backslashes are special only before a quote or an interpolation.
    text = _without_interpolation(text)
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: 2 * m[1] + ("\\'" if m[2] else ""), text) + "'"


def _escaped(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return _without_interpolation(value) if isinstance(value, str) else value


def _without_interpolation(text: str) -> str:
    """Return the text with each `${` escaped, so that OmegaConf takes it literally."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def merged(config: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config` with `changes` laid over it. Mappings merge; any other value replaces."""
    result = dict(config)
    for key, value in changes.items():
        both_nest = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_nest else value
    return result


def command_text(name: str) -> str:
    """Return a command's config file as written, with the comments that explain it."""
    return (_ROOT / f"{name}.yaml").read_text(encoding="utf-8")
