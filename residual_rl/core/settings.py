"""Turn plain config data into checked dataclasses."""

import contextlib
import dataclasses
import math
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from residual_rl.core.errors import UserError, unknown_name

T = TypeVar("T")

_TYPE_NAMES = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}


def within(low: float, high: float = math.inf, **field_options: Any) -> Any:
    """Declare a dataclass field whose numbers must lie in [low, high]."""
    return dataclasses.field(metadata={"range": (low, high)}, **field_options)


def parse(cls: type[T], data: object, where: str = "") -> T:
    """Build the dataclass `cls` from a mapping. `where` is its config path, for messages."""
    if not isinstance(data, Mapping):
        raise UserError(f"{where or 'the config'} must be a mapping of settings, not {data!r}")
    prefix = f"{where}." if where else ""
    fields = {f.name: f for f in dataclasses.fields(cls) if f.init}  # type: ignore[arg-type]
    hints = typing.get_type_hints(cls)
    values = {}
    for name, value in data.items():
        if name not in fields:
            raise unknown_name("setting", f"{prefix}{name}", (prefix + f for f in fields))
        values[name] = convert(hints[name], value, prefix + name)
        if "range" in fields[name].metadata:
            _check_range(values[name], prefix + name, *fields[name].metadata["range"])
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise UserError(f"the setting {prefix}{name} is missing; add it")
    return cls(**values)


def convert(hint: Any, value: Any, where: str) -> Any:
    """Return `value` as the annotated type, or explain why it is not one."""
    origin = typing.get_origin(hint)
    options = typing.get_args(hint)
    if hint is Any:
        return value
    if origin in (types.UnionType, typing.Union):
        return _convert_union(options, value, where)
    if origin is Literal:
        if value not in options:
            raise unknown_name(where, value, map(str, options))
        return value
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(convert(options[0], item, where) for item in items)
    if origin is dict:
        if not isinstance(value, Mapping):
            raise UserError(f"{where} must be a mapping, not {value!r}")
        return {str(k): convert(options[1], v, f"{where}.{k}") for k, v in value.items()}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return parse(hint, value, where)
    return _convert_scalar(hint, value, where)


def _convert_union(options: tuple[Any, ...], value: Any, where: str) -> Any:
    if value is None and type(None) in options:
        return None
    errors = []
    for option in options:
        if option is not type(None):
            try:
                return convert(option, value, where)
            except UserError as error:
                errors.append(error)
    raise errors[0]


def _convert_scalar(hint: type, value: Any, where: str) -> Any:
    if isinstance(value, str) and hint is not str:
        value = unquoted(value)
    is_number = type(value) in (int, float) and abs(value) < 2.0**63  # false for NaN too
    if hint is float and is_number:
        return float(value)
    if hint is int and is_number and value == int(value):
        return int(value)
    if hint in (str, bool) and isinstance(value, hint):
        return value
    raise UserError(f"{where} must be {_TYPE_NAMES[hint]}, not {value!r}")


def unquoted(text: str) -> Any:
    """Return the number or truth value that the text spells, or else the text."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.strip().lower(), text)


def _check_range(value: Any, where: str, low: float, high: float) -> None:
    if isinstance(value, dict):
        for name, item in value.items():
            _check_range(item, f"{where}.{name}", low, high)
    elif isinstance(value, tuple):
        for item in value:
            _check_range(item, where, low, high)
    elif isinstance(value, int | float) and not low <= value <= high:
        allowed = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:,.10g}"
        raise UserError(f"{where} must be {allowed}, not {value}")
