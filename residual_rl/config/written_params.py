"""The base's parameters as the user's files give them, so that a later edit is noticed.

A run stores every parameter's value. Without this record, that value would hide the file's new one.
"""

from residual_rl.config import references
from residual_rl.core.base_policy import BasePolicy

# The parameters by their source: the "code"'s defaults, and the project's "config" of the task.
Written = dict[str, dict[str, float]]


def written_params(name: str, reference: str, base: type[BasePolicy]) -> Written:
    """Return what the project's files now say. A source that the project lacks is left out.

    Args:
        name, reference: `env.name` and `env.base`.
        base: the class that `reference` names.
    """
    from residual_rl.config import catalog  # a bundle alone needs no YAML

    written: Written = {}
    if not base.tunables:
        return written
    if references.own_reference(reference):
        written["code"] = {key: float(one.default) for key, one in base.tunables.items()}
    configs = catalog.project_configs()
    if configs and name in catalog.choices("env") and (configs / f"env/{name}.yaml").is_file():
        env = catalog.task_config(name).get("env") or {}
        given = {**(env.get("base_options") or {}), **(env.get("base_params") or {})}
        numbers = {k: float(v) for k, v in given.items() if type(v) in (int, float)}
        written["config"] = {k: v for k, v in numbers.items() if k in base.tunables}
    return written


def edits(then: Written, now: Written) -> dict[str, tuple[float, str]]:
    """Return the new value and the source of each parameter that was changed in between."""
    before: dict[str, float] = {}
    after: dict[str, tuple[float, str]] = {}
    for source in ("code", "config"):  # the config has the last word
        if source in then:
            before |= then[source]
            after |= {key: (v, source) for key, v in now.get(source, then[source]).items()}
    known = {key: edit for key, edit in after.items() if key in before or edit[1] == "config"}
    return {key: edit for key, edit in known.items() if edit[0] != before.get(key)}
