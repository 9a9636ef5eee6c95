"""The notes that loading makes of whatever it guesses or changes."""

from collections import defaultdict
from typing import TypeAlias

# For each kind of repair, the parts of the model that had it.
Repairs: TypeAlias = defaultdict[str, list[str]]

_MOST_NAMED = 8


def sentences(repairs: Repairs) -> list[str]:
    """Return a sentence for each kind of repair, which names the parts that had it."""
    said = []
    for what, parts in repairs.items():
        names = list(dict.fromkeys(parts))
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        said.append(f"{what}: {', '.join(names[:_MOST_NAMED])}{more}")
    return said
