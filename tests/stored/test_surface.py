"""The public names, commands and settings. A line of surface.txt goes only with an upgrade step
in CHANGELOG.md.

After adding one on purpose, run: python -m tests.stored.test_surface
"""

import dataclasses
import inspect
import re
from pathlib import Path

import gymnasium

import residual_rl
from residual_rl import api, toolkit
from residual_rl.config import catalog, registration
from residual_rl.config.experiment import EnvSettings
from residual_rl.config.references import base_class, task_class
from residual_rl.learn.algorithms import learner_type
from residual_rl.sim import randomizer

PINNED = Path(__file__).with_name("surface.txt")
# Our own code sets these, and no user does.
INTERNAL = {"found_numbers", "written_params"}


def keys(tree, prefix=""):
    for key, value in tree.items():
        if key != "defaults":
            yield prefix + key
            if isinstance(value, dict) and key != "schedules":
                yield from keys(value, f"{prefix}{key}.")


def arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return f"({', '.join(str(p.replace(annotation=p.empty)) for p in parameters)})"


def is_offered(module, path, member):
    """The toolkit's classes also have members for our own use, which the manual leaves out."""
    if re.search(rf"^{path}\.{member}\b", PINNED.read_text(), re.MULTILINE):
        return True  # a promise outlasts the sentence that made it
    root = Path(__file__).parents[2]
    pages = [root / "docs" / "own-robot.md", *root.glob("residual_rl/toolkit/templates/*.py.jinja")]
    text = toolkit.BasePolicy.__doc__ + "".join(page.read_text() for page in pages)
    return module is residual_rl or re.search(rf"(`|\.|def ){member}\b", text)


def python_names():
    for module in (residual_rl, toolkit):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path + (arguments(thing) if inspect.isfunction(thing) else "")
            is_open = inspect.isclass(thing) and not issubclass(thing, Exception)
            for member, value in inspect.getmembers(thing) if is_open else ():
                if member == "__call__" or (member[0] != "_" and is_offered(module, path, member)):
                    yield f"{path}.{member}{arguments(value) if inspect.isfunction(value) else ''}"
            if dataclasses.is_dataclass(thing):
                yield from (f"{path}.{field.name}" for field in dataclasses.fields(thing))
    yield from (f"residual_rl.api.{name}" for name in api.__all__)
    yield from (
        f"gymnasium {name}" for name in gymnasium.registry if name.startswith("ResidualRL/")
    )
    _, _, *options, _ = inspect.signature(registration._simulate).parameters
    yield from (f"gymnasium.make {name}" for name in options)


def surface():
    lines = {*python_names(), *(f"parameter {name}" for name in randomizer.UNITS)}
    commands = [p.stem for p in Path(residual_rl.__file__).parent.glob("*.py")]
    for name in set(commands) - {"__init__"}:
        current = list(keys(catalog.read(".", name)))
        lines |= {f"{name} {key}" for key in current}
    for name in catalog.choices("algo"):
        own = catalog.read("algo", name)
        kind = learner_type(own.get("name") or own["defaults"][0]).settings_type
        lines |= {f"algo={name} {field.name}" for field in dataclasses.fields(kind)}
    for group in ("robot", "randomization"):
        for name in catalog.choices(group):
            own = catalog.read(group, name)
            lines |= {
                f"{group}={name} {key}" for key in (own if group == "randomization" else keys(own))
            }
            lines.add(f"{group}={name}")
    shared = {field.name for field in dataclasses.fields(EnvSettings)} - INTERNAL
    lines |= {f"env.{name}" for name in shared}
    for name in catalog.choices("env"):
        env = catalog.task_config(name)["env"]
        lines |= {
            f"env={name} {field.name}" for field in dataclasses.fields(task_class(env["task"]))
        }
    return sorted(lines)


def shipped_parameters():
    """Only those that the manual names are pinned, which is done by hand."""
    bases = {catalog.task_config(name)["env"]["base"] for name in catalog.choices("env")}
    return {f"base {base} {one}" for base in bases for one in base_class(base).tunables}


def test_nothing_public_has_gone_or_come_unnoticed():
    pinned, present = set(PINNED.read_text().splitlines()), set(surface())
    assert not pinned - present - shipped_parameters(), "programs that use these would break"
    assert not present - pinned, "pin these, if they are meant to be public for good"


if __name__ == "__main__":
    earlier = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*earlier, *surface()})))
