"""Says which of a file's channels is which of a task's entries, and in what unit."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.layout import Field, Layout
from residual_rl.core.progress import warn
from residual_rl.core.settings import parse
from residual_rl.core.spec import TaskSpec
from residual_rl.data.channels import Channel, plain
from residual_rl.data.recordings.table_shapes import key_column, widened, with_items_named
from residual_rl.data.units import factor

TIME = "time"
EPISODE = "episode"
COMMAND = "command"
_ALSO_CALLED = {
    TIME: ("t", "timestamp", "time_stamp", "stamp", "seconds"),
    EPISODE: ("episode_index", "trial"),
}
_MOST_NAMED = 12


class _NotFound(UserError):
    """No column has an entry's name."""


@dataclass(frozen=True)
class _Rule:
    """An entry is `scale` times its column, plus `offset`, in `unit`."""

    column: tuple[str | int, ...] = ()
    unit: str | None = None
    scale: tuple[float, ...] = ()
    offset: tuple[float, ...] = ()


class ColumnMap:
    """An entry that `rules` leaves out is looked for under its own name."""

    def __init__(self, rules: Mapping[str, Any], spec: TaskSpec, computed: Sequence[str]) -> None:
        self._step_s = spec.control_period_s
        self._layout = layout = Layout(
            [
                Field(TIME, (), "s"),
                Field(EPISODE),
                *(field for field in spec.observation.fields if field.name not in computed),
                *(replace(field, name=f"{COMMAND}.{field.name}") for field in spec.action.fields),
            ]
        )
        self.commands = layout.entries[-spec.action.size :]
        self._has_one_action = len(spec.action.fields) == 1
        self._groups = [*(field.components for field in layout.fields), spec.action.entries]
        self._rules: dict[str, _Rule | None] = {}
        spelled = {plain(name): name for name in (COMMAND, *layout.names, *layout.entries)}
        groups = []
        for key, given in rules.items():
            name = spelled.get(plain(str(key)))
            if name is None:
                raise unknown_name("name in columns", key, [COMMAND, *layout.names])
            indices = layout.indices(self.commands if name == COMMAND else [name])
            groups.append((name, [layout.entries[index] for index in indices], given))
        for name, entries, given in sorted(groups, key=lambda group: -len(group[1])):
            self._rules |= _for_each(entries, given, f"columns.{name}")

    @property
    def counts_rows(self) -> bool:
        """Whether `time: null` says that a row is a step."""
        return self._rules.get(TIME, TIME) is None

    def apply(self, channels: Sequence[Channel]) -> dict[str, Channel]:
        """Return those entries that the channels hold, in the task's units."""
        if channels[0].times is not None:
            return self._matched(channels)
        channels = with_items_named(channels, self._groups)
        try:
            return self._matched(channels)
        except _NotFound:
            known = itertools.chain(self._layout.entries, *self._groups)
            key = key_column(channels, set(map(plain, known)))
            if key is None:
                raise
        clock = self._entry(TIME, channels)
        times = None if clock is None else clock.values
        try:
            found = self._matched(widened(channels, key, times, 2 * self._step_s))
        except UserError as error:
            raise UserError(f"taken to have a row for each '{key.names[0]}', {error}") from None
        used = [f".{channel.names[0]}" for channel in found.values()]
        unused = [one for one in key.labels if not any(u.endswith(f".{one}") for u in used)]
        note = f"The table has a row for each joint or entry, and is read by its '{key.names[0]}'."
        if unused:
            named = ", ".join(f"{label!r:.40}" for label in unused[:_MOST_NAMED])
            note += f" Left out the rows of {named}, which the task does not use."
        warn(note)
        return found

    def _entry(self, entry: str, channels: Sequence[Channel]) -> Channel | None:
        rule = self._rules.get(entry, _Rule())
        channel = None if rule is None else self._find(entry, rule, channels)
        if rule is None or channel is None:
            return None
        return self._converted(channel, rule, entry, self._layout.units[entry])

    def _matched(self, channels: Sequence[Channel]) -> dict[str, Channel]:
        found = {}
        for entry in self._layout.entries:
            channel = self._entry(entry, channels)
            if channel is not None:
                found[entry] = channel
        needs = list(self.commands)
        if channels[0].times is None and not self.counts_rows:
            needs.append(TIME)
        missing = [entry for entry in needs if entry not in found]
        if missing:
            raise _not_found(f"{missing[0]}. Name one with columns=", channels)
        for entry in needs:
            if np.isnan(found[entry].values).all():
                raise UserError(f"'{found[entry].names[0]}' is empty, and {entry} needs numbers")
        if not found.keys() - {TIME, EPISODE, *self.commands}:
            raise _not_found(f"any of {', '.join(self._layout.names[2:])}. Use columns=", channels)
        return found

    def _find(self, entry: str, rule: _Rule, channels: Sequence[Channel]) -> Channel | None:
        usual = [entry, entry.replace(COMMAND, "action", 1), *_ALSO_CALLED.get(entry, ())]
        field, _, part = entry.rpartition(".")
        if entry in self.commands and self._has_one_action:
            usual.append(f"{COMMAND}.{part}")
        for name in map(str, rule.column or usual):
            fits = [c for c in channels if name in c.names] or [
                c for c in channels if plain(name) in map(plain, c.names)
            ]
            if len(fits) > 1:
                both = " or ".join(f"'{channel.names[0]}'" for channel in fits[:2])
                raise UserError(f"{entry} could be {both}. Name one with columns=")
            if fits:
                return fits[0]
        if rule.column:
            raise _not_found(f"{entry}: none is named '{rule.column[0]}'", channels)
        titles = {plain(field), *([COMMAND, "action"] if entry in self.commands else [])}
        for item in filter(None, (channel.item for channel in channels)):
            if titles & set(map(plain, item.of)):
                raise UserError(
                    f"the cells of '{item.of[0]}' hold lists of {item.length}, and nothing says "
                    f"which item is {entry}. Name one with columns=, as in {item.of[0]}.0"
                )
        return None

    def _converted(self, channel: Channel, rule: _Rule, entry: str, wanted: str) -> Channel:
        if channel.flaw:
            raise UserError(f"in '{channel.names[0]}', {channel.flaw}")
        unit = rule.unit or ("" if rule.scale else channel.unit)
        if unit is None:
            raise UserError(
                f"'{channel.names[0]}' has no unit, and may be in degrees or percent. State it, as "
                f"in columns='{{{entry.partition('.')[0]}: {{unit: deg}}}}', or give a scale"
            )
        if entry != EPISODE and channel.values.dtype.kind != "f":
            raise UserError(
                f"'{channel.names[0]}' holds text, and {entry} needs numbers; correct it"
            )
        try:
            size = 1.0 if entry == EPISODE else factor(unit, wanted, self._step_s)
        except UserError as error:
            raise UserError(f"'{channel.names[0]}', for {entry}: {error}") from None
        (scale,) = rule.scale or (1.0,)
        (offset,) = rule.offset or (0.0,)
        return replace(channel, values=size * (scale * channel.values + offset), unit=wanted)


def _for_each(entries: list[str], given: Any, where: str) -> dict[str, _Rule | None]:
    """A list has an item for each entry. In a column's name, * stands for the entry's last part."""
    if given is None:
        return dict.fromkeys(entries)
    rule = parse(_Rule, given if isinstance(given, Mapping) else {"column": given}, where)
    for part in (rule.column, rule.scale, rule.offset):
        shared = len(part) == 1 and (part is not rule.column or "*" in str(part[0]))
        if len(part) not in (0, len(entries)) and not shared:
            raise UserError(f"{where} needs {len(entries)} items, for {', '.join(entries)}")

    def own(part: tuple[Any, ...], index: int) -> tuple[Any, ...]:
        return part[index : index + 1] if len(part) > 1 else part

    return {
        entry: _Rule(
            tuple(str(c).replace("*", entry.rpartition(".")[2]) for c in own(rule.column, index)),
            rule.unit,
            own(rule.scale, index),
            own(rule.offset, index),
        )
        for index, entry in enumerate(entries)
    }


def _not_found(what: str, channels: Sequence[Channel]) -> UserError:
    names = [channel.names[0] for channel in channels]
    listed = ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
    return _NotFound(f"found no column for {what}. There are: {listed}")
