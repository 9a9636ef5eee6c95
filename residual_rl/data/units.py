"""Conversion between the units that recordings come in."""

import math

from residual_rl.core.errors import UserError, unknown_name

_SIZES = {
    "angle": {"rad": 1.0, "deg": math.pi / 180, "rev": 2 * math.pi},
    "length": {"m": 1.0, "cm": 0.01, "mm": 0.001, "5cm": 0.05},
    "time": {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0},
    "torque": {"nm": 1.0, "mnm": 1e-3},
}
_SPELLINGS = {
    **dict.fromkeys(("\N{DEGREE SIGN}", "degree", "degrees"), "deg"),
    **dict.fromkeys(("radian", "radians"), "rad"),
    **dict.fromkeys(("sec", "seconds"), "s"),
    **{"\N{GREEK SMALL LETTER MU}s": "us", "n\N{MIDDLE DOT}m": "nm", "rpm": "rev/min"},
}
_UNITS = {unit: (kind, size) for kind, sizes in _SIZES.items() for unit, size in sizes.items()}


def _parsed(unit: str, step_s: float) -> tuple[str, float] | None:
    text = unit.casefold().replace(" ", "")
    known = {**_UNITS, "step": ("time", step_s)}
    parts = [known.get(_SPELLINGS.get(p, p)) for p in _SPELLINGS.get(text, text).split("/")]
    if len(parts) > 2 or parts[0] is None or parts[-1] is None:
        return None
    kind, size = parts[0]
    per, duration = parts[-1]
    return (kind, size) if len(parts) == 1 else (f"{kind}/{per}", size / duration)


def is_unit(text: str) -> bool:
    """Return whether the text names a unit that can be converted, such as "deg" or "mm"."""
    return _parsed(text, 1.0) is not None


def factor(unit: str, wanted: str, step_s: float) -> float:
    """Return what turns `unit` into `wanted`, which may offer several, as in "rad or m"."""
    if unit in ("", wanted):
        return 1.0
    given = _parsed(unit, step_s)
    if given is None:
        raise unknown_name("unit", unit, [*_UNITS, "rpm", "deg/s and other rates"])
    for option in wanted.split(" or "):
        target = _parsed(option, step_s)
        if target and target[0] == given[0]:
            return given[1] / target[1]
    raise UserError(f"'{unit}' cannot be turned into '{wanted or 'a plain number'}'")
