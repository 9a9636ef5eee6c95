"""Reading and writing the YAML files that users keep and pass around."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from residual_rl.core.errors import UserError
from residual_rl.storage.files import read_text, write_text

MAX_NESTING = 16


def write_yaml(path: Path, data: dict[str, Any], comment: str = "") -> None:
    """Write plain data under a comment, whole or not at all."""
    # The trip through JSON unshares equal objects, which YAML would write as aliases.
    body = yaml.safe_dump(json.loads(json.dumps(data)), sort_keys=False, allow_unicode=True)
    write_text(path, "".join(f"# {line}\n" for line in comment.splitlines()) + body)


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, and refuses repeated keys, aliases and deep nesting."""

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not allowed; write the value out")
        if self._depth >= MAX_NESTING:
            raise yaml.YAMLError(f"it is nested deeper than the limit of {MAX_NESTING}")
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"'{key.value}' appears twice; keep one")
            seen.add(key.value)
        return mapping


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a mapping as plain data. Nothing in it is interpolated, imported or run."""
    text = read_yaml_text(path)
    with explaining_yaml(path):
        data = yaml.load(text, _Loader)
    if not isinstance(data, dict):
        raise UserError(f"{path} must hold 'name: value' lines; check the path")
    return data


def read_yaml_text(path: Path) -> str:
    """Return the file's text without tabs or the no-break spaces of text pasted from a page."""
    return read_text(path).expandtabs().replace("\N{NO-BREAK SPACE}", " ")


@contextlib.contextmanager
def explaining_yaml(path: Path) -> Iterator[None]:
    """Turn a failure to parse the file into a `UserError` that names it, and the line."""
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}," if error.problem_mark else ""
        raise UserError(f"cannot read {path}{line} as YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"cannot read {path} as YAML: {' '.join(str(error).split())}") from None
