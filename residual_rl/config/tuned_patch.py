"""The patch that turns the user's own files into the retuned base."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from residual_rl.config import project, references
from residual_rl.config.experiment import Experiment
from residual_rl.config.tunables import numbers_of
from residual_rl.source.files import Literal, is_number, is_read, last_name
from residual_rl.source.origins import home_folder
from residual_rl.source.patches import Edit, changed_lines, source_edits
from residual_rl.source.reach import Reach
from residual_rl.source.statements import bound_names

PATCH_FILE = "tuned.patch"


@dataclass(frozen=True)
class Patch:
    """A unified diff, which `patch -p1` applies in `folder`.

    Attributes:
        left_out: changed parameters that are written in no file of the user's.
    """

    content: bytes
    folder: Path
    left_out: tuple[str, ...] = ()


def tuned_patch(experiment: Experiment, params: Mapping[str, float]) -> Patch | None:
    """Return the patch after which the base has these parameters. A shipped base has none."""
    reach, literals = _literals(experiment)
    if reach is None:
        return None
    settings = experiment.settings
    tunables = experiment.base.tunables
    params = {**settings.base_params, **params}
    configured = (settings.written_params or {}).get("config", {})
    values = {}
    to_configure = {}
    for name, value in params.items():
        literal = literals.get(name)
        if name in configured or literal is None or not literal.file.is_on_disk:
            if value != configured.get(name, tunables[name].default):
                to_configure[name] = value
        elif value != getattr(literal.node, "value", None) and (
            is_number(literal.node) or value != tunables[name].default
        ):
            values[literal] = value
    values |= _defaults_to_pin(reach, values, literals, params)
    edits = source_edits(reach, values, reach.folder)
    config = _config_edit(reach.folder / f"conf/env/{settings.name}.yaml", to_configure)
    content = b"".join(edit.diff(reach.folder) for edit in [*edits, *filter(None, [config])])
    return Patch(content, reach.folder, () if config else tuple(to_configure))


def source_changes(experiment: Experiment, params: Mapping[str, float]) -> list[dict[str, str]]:
    """Return `where`, `before` and `after` for each line of source that the parameters change."""
    given = experiment.settings.base_params
    _, literals = _literals(experiment)
    changed = {name: one for name, one in literals.items() if params[name] != given[name]}
    tunables = experiment.base.tunables
    # A default such as `2 * KD` is shown as it is written, unless another value was given.
    before = {one: given[k] for k, one in changed.items() if given[k] != tunables[k].default}
    after = {one: params[name] for name, one in changed.items()}
    keys = ("where", "before", "after")
    return [dict(zip(keys, line, strict=True)) for line in changed_lines(before, after)]


def _literals(experiment: Experiment) -> tuple[Reach | None, dict[str, Literal]]:
    """Return the base's code if it is the user's, and where in it each parameter is written."""
    base = experiment.base
    numbers = numbers_of(base)
    if numbers is not None:
        return numbers.reach, {one.name: one.literal for one in numbers.parameters if one.literal}
    if not (references.own_reference(experiment.settings.base) and base.tunables):
        return None, {}
    reach = Reach(home_folder(base, project.folder() or Path.cwd()), runs_whole=False)
    literals: dict[str, Literal] = {}
    for kind in reversed(base.__mro__[:-1]):
        located = reach.definition(kind) if "tunables" in vars(kind) else None
        if located is not None:
            declared = _declared_defaults(located[1])
            literals |= {name: Literal(located[0], node) for name, node in declared.items()}
    return reach, {name: one for name, one in literals.items() if name in base.tunables}


def _declared_defaults(definition: ast.AST) -> dict[str, ast.expr]:
    """Return the first argument of each `"name": Tunable(...)` in a class."""
    defaults = {}
    for table in (node for node in ast.walk(definition) if isinstance(node, ast.Dict)):
        for key, call in zip(table.keys, table.values, strict=True):
            is_declared = isinstance(call, ast.Call) and last_name(call.func) == "Tunable"
            if is_declared and call.args and isinstance(key, ast.Constant):  # type: ignore[attr-defined]
                defaults[str(key.value)] = call.args[0]  # type: ignore[attr-defined]
    return defaults


def _defaults_to_pin(
    reach: Reach,
    values: Mapping[Literal, float],
    literals: Mapping[str, Literal],
    params: Mapping[str, float],
) -> dict[Literal, float]:
    """An argument such as `gain=2 * KP` was judged at its own value, whatever became of `KP`."""
    numbers = {literal.node for literal in values}
    statements = [root for _, root in reach.code]
    changed: set[str] = set()
    while True:
        moved = (one for one in statements if _depends_on(one, numbers, changed))
        names = set().union(*map(bound_names, moved))
        if names == changed:
            break
        changed = names
    return {
        literal: params[name]
        for name, literal in literals.items()
        if _depends_on(literal.node, set(), changed)
    }


def _depends_on(root: ast.AST, numbers: set[Any], names: set[str]) -> bool:
    nodes = list(ast.walk(root))
    reads = filter(is_read, nodes)
    return not (numbers.isdisjoint(nodes) and names.isdisjoint(map(last_name, reads)))


def _config_edit(path: Path, values: Mapping[str, float]) -> Edit | None:
    """Return the edit that gives a task's config these `base_params`, in the layout that it has."""
    if not values or not path.is_file():
        return None
    before = path.read_bytes()
    try:
        text = before.decode()
    except UnicodeDecodeError:  # `patch` could not apply it
        return None
    _, env = _entry(yaml.compose(text), "env")
    if not isinstance(env, yaml.MappingNode) or env.flow_style:
        return None
    _, given = _entry(env, "base_params")
    splices = []
    missing = []
    for name, value in values.items():
        node = _entry(given, name)[1] or _entry(_entry(env, "base_options")[1], name)[1]
        if node is None:
            missing.append(f"{name}: {_yaml_number(value)}")
        else:
            splices.append((node.start_mark.index, node.end_mark.index, _yaml_number(value)))
    if missing:
        splices.append(_insertion(env, given, missing, "\r\n" if "\r\n" in text else "\n"))
    for start, end, new in sorted(splices, reverse=True):
        text = text[:start] + new + text[end:]
    return Edit(path, before, text.encode())


def _insertion(env: Any, given: Any, entries: list[str], ending: str) -> tuple[int, int, str]:
    if not (isinstance(given, yaml.MappingNode) and given.value):
        table = f"{{{', '.join(entries)}}}"
        if given is not None:
            return given.start_mark.index, given.end_mark.index, f" {table}"
        given = env
        entries = [f"base_params: {table}"]
    mark = given.value[0][0].start_mark
    separator = ", " if given.flow_style else ending + " " * mark.column
    return mark.index, mark.index, "".join(entry + separator for entry in entries)


def _entry(mapping: Any, name: str) -> tuple[Any, Any]:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else ()
    return next(((key, value) for key, value in pairs if key.value == name), (None, None))


def _yaml_number(value: float) -> str:
    return yaml.safe_dump(value).splitlines()[0]
