"""Lists the numbers that retuning would search, and those that it would not, with the reasons."""

import collections
from collections.abc import Sequence

from residual_rl.config.experiment import Experiment
from residual_rl.config.tunables import numbers_of
from residual_rl.source.numbers import Number
from residual_rl.source.roles import Role

_NO_EFFECT = "it changed no command in the episodes that were tried"


def _why_left(role: Role, value: float) -> str:
    if not role.tunable:
        return role.what
    low, high = role.tunable.range_around(value)
    return _NO_EFFECT if low < high else "its range has no other value"


def listed_numbers(experiment: Experiment, live: Sequence[str]) -> str:
    """Return the text for `check`. `live` are the parameters that have an effect."""
    base = experiment.base
    given = experiment.settings.base_params
    found = numbers_of(base)
    declared = [Number(k, given[k], Role("declared", one)) for k, one in base.tunables.items()]
    searched = []
    left = []
    unnamed = collections.defaultdict(list)
    for number in found.numbers if found else declared:
        where = f" ({number.literal.where})" if number.literal else ""
        value = given.get(number.name, number.value)
        if number.name in live:
            low, high = base.tunables[number.name].range_around(value)
            said = f"{number.role.what}, from {low:.3g} to {high:.3g}"
            searched.append(f"{number.name} = {value:g}{where}: {said}")
        elif number.name:
            left.append(f"{number.name} = {value:g}{where}: {_why_left(number.role, value)}")
        elif number.literal:
            unnamed[number.role.what, number.literal.file.path.name].append(
                number.literal.node.lineno
            )
    for (what, file), lines in unnamed.items():
        places = ", ".join(map(str, dict.fromkeys(lines)))
        left.append(f"{len(lines)} more ({file}:{places}): {what}")
    text = [f"retuning would search {len(searched)}", *(f"    {line}" for line in searched)]
    if not searched:
        text = [f"nothing would be retuned, as {base.why_no_tunables}"]
    elif found and found.reach.trouble:
        text.append(f"  It cannot look further, as {found.reach.trouble}.")
    if left:
        text += ["  It would leave alone:", *(f"    {line}" for line in left)]
    return "\n".join(text)
