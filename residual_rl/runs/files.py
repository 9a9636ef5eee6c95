"""Reading and writing the small data files that users keep and pass around."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from residual_rl.core.errors import UserError

MAX_TEXT_BYTES = 1_000_000
MAX_NESTING = 16


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` whole, or not at all."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, data: dict[str, Any]) -> None:
    write_text(path, json.dumps(data, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def write_yaml(path: Path, data: dict[str, Any], comment: str = "") -> None:
    # The trip through JSON unshares equal objects, which YAML would write as aliases.
    body = yaml.safe_dump(json.loads(json.dumps(data)), sort_keys=False, allow_unicode=True)
    write_text(path, "".join(f"# {line}\n" for line in comment.splitlines()) + body)


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Read UTF-8 or UTF-16 with any line ends. Other bytes are taken as Windows-1252."""
    if not path.is_file():
        raise UserError(f"{path} is not a file; check the path")
    if path.stat().st_size > limit:
        raise UserError(f"{path} is larger than the limit of {limit:,} bytes; check the path")
    raw = path.read_bytes()
    try:
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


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
        mapping, seen = super().construct_mapping(node, deep), set()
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
    # YAML takes neither tabs nor the no-break spaces that come with text pasted from a page.
    text = read_text(path).expandtabs().replace("\N{NO-BREAK SPACE}", " ")
    try:
        data = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}," if error.problem_mark else ""
        raise UserError(f"cannot read {path}{line} as YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"cannot read {path} as YAML: {' '.join(str(error).split())}") from None
    if not isinstance(data, dict):
        raise UserError(f"{path} must hold 'name: value' lines; check the path")
    return data


def check_version(found: object, newest: int, path: Path) -> None:
    if type(found) is not int or found < 1:
        raise UserError(f"{path} has no format_version, so residual-rl did not write it")
    if found > newest:
        raise UserError(
            f"{path} has format version {found}, and this release reads up to {newest}; "
            "upgrade residual-rl"
        )
