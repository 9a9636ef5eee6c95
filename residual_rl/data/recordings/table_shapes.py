"""Tables with a list in each cell, or with a row for each joint, as a column for each entry."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.data.channels import MAX_VALUES, Channel, plain
from residual_rl.robot.rig import POSE

_KEY_TITLE = re.compile(r"(joint|motor|servo|axis)(_?(name|id|index))?s?|names?|id")
_MOST_KEYS = 200
# What a JointState message calls the fields of a task.
_FIELDS = {"position": "joint_position", "velocity": "joint_velocity"}


def with_items_named(channels: Sequence[Channel], groups: Sequence[Sequence[str]]) -> list[Channel]:
    """Return the channels, with the items of a list `q` also named as `q.elbow`.

    Args:
        channels: a table's.
        groups: the components of each of the task's fields, in order. A list takes those of every
            field of its own length, unless the table has a column that lists the joints' names.
    """
    own_orders = [_listed_names(channel) for channel in channels if _is_key(channel)]
    named = []
    for channel in channels:
        item = channel.item
        if item is None:
            named.append(channel)
            continue
        stated = [order for orders in own_orders for order in orders if len(order) == item.length]
        # Three joints' names say nothing of the order of a goal's x, y and z.
        others = [group for group in groups if not stated or set(group) <= set(POSE)]
        orders = [order for order in (*stated[:1], *others) if len(order) == item.length]
        parts = dict.fromkeys(order[item.place] for order in orders)
        names = [name for part in parts for name in _names_for(item.of, part)]
        flaw = channel.flaw
        if len(stated) > 1:
            flaw = "the names of its items change from row to row; save them in one order"
        named.append(replace(channel, names=(*channel.names, *names), flaw=flaw))
    return named


def _listed_names(channel: Channel) -> list[list[str]]:
    """Return each different list of names in a column, such as ['pan', 'lift']."""
    lists = (label for label in channel.labels if label.startswith(("[", "(")))
    return [re.findall(r"[^\s,;'\"\[\]()]+", label) for label in lists]


def _is_key(channel: Channel) -> bool:
    return _KEY_TITLE.fullmatch(plain(channel.names[0])) is not None


def _names_for(titles: Sequence[str], part: str) -> list[str]:
    fields = [_FIELDS[plain(title)] for title in titles if plain(title) in _FIELDS]
    return [f"{title}.{part}" for title in (*titles, *fields) if not title.isdigit()]


def key_column(channels: Sequence[Channel], known: Collection[str]) -> Channel | None:
    """Return the column that says which joint or entry each row is about, if there is one.

    Args:
        channels: a table's.
        known: the names of the task's entries and of their components, made `plain`.
    """
    for channel in channels:
        if 0 < len(channel.labels) <= _MOST_KEYS and set(map(plain, channel.labels)) & set(known):
            # As in a header, letter case and punctuation do not tell two names apart.
            plains = [plain(label) for label in channel.labels]
            _, firsts, codes = np.unique(plains, return_index=True, return_inverse=True)
            spelled = tuple(channel.labels[first] for first in firsts)
            return replace(channel, values=codes[channel.values], labels=spelled)
    for channel in filter(_is_key, channels):
        keys, codes = np.unique(channel.values, return_inverse=True)
        take_turns = np.count_nonzero(np.diff(codes)) > len(codes) / 2
        if take_turns and len(keys) <= min(_MOST_KEYS, len(codes) / 3):
            labels = [channel.labels[key] if channel.labels else f"{key:g}" for key in keys]
            return replace(channel, values=codes, labels=tuple(labels))
    return None


def widened(
    channels: Sequence[Channel], key: Channel, times: Array | None, restart_s: float
) -> list[Channel]:
    """Return a table with a row for each joint as one with columns such as `position.elbow`.

    Each column also stays under its own name, for what every row repeats, such as the time.

    Args:
        channels: the table's.
        key: its `key_column`.
        times: each row's, in seconds. With None, the joints' rows are matched by their order.
        restart_s: a joint's clock that goes back by more than this has started again.
    """
    rows_of = {label: np.flatnonzero(key.values == code) for code, label in enumerate(key.labels)}
    moments = np.zeros((len(key.values), 2))  # how often the clock has started again, and its time
    for rows in rows_of.values():
        own = np.arange(len(rows)) if times is None else times[rows]
        moments[rows, 0] = np.cumsum(np.diff(own, prepend=own[:1]) < -restart_s)
        moments[rows, 1] = own
    order = np.lexsort(moments.T[::-1])
    places = np.empty(len(order), dtype=np.intp)
    places[order] = np.r_[0, np.cumsum((np.diff(moments[order], axis=0) != 0).any(axis=1))]
    count = places.max() + 1
    columns = [channel for channel in channels if channel.names != key.names]
    if count * len(columns) * len(rows_of) > MAX_VALUES:
        raise UserError(f"its joints' columns pass the limit of {MAX_VALUES:,} values; split it")

    def gathered(channel: Channel, rows: Array) -> Array:
        values = np.full(count, np.nan if channel.values.dtype.kind == "f" else 0)
        rows = rows[np.isfinite(channel.values[rows])][::-1]  # of several, the first stays
        values[places[rows]] = channel.values[rows]
        return values

    shared = []
    of_joints = []
    for channel in columns:
        values = gathered(channel, order)
        differs = np.isfinite(channel.values) & (values[places] != channel.values)
        if not differs.any():
            shared.append(replace(channel, values=values))
        for label, rows in rows_of.items():
            names = _names_for(channel.names, label) or [f"{channel.names[0]}.{label}"]
            if plain(channel.names[0]) == "value":  # its rows are whole entries, and not joints
                names.insert(0, label)
            of_joints.append(replace(channel, names=tuple(names), values=gathered(channel, rows)))
    return shared + of_joints
