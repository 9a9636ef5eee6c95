"""Pairs up the variables in which two instances of a controller keep their state.

Those are attributes, entries of dictionaries and short lists, the cells of closures, and the
variables of modules and classes, of which each instance may have its own copy.
"""

import dis
import enum
import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

ABSENT = object()
_DEEPEST = 4
_LONGEST_LIST = 16
_SCALARS = (int, float, complex, str, bytes, np.generic, enum.Enum, type(None))
_OPAQUE = (*_SCALARS, np.ndarray, type, types.ModuleType, types.MethodType)


class Variable(NamedTuple):
    """One variable, with its value in the driving instance and in the twin. Either may be `ABSENT`.

    Attributes:
        path: names it from step to step.
        owner, key: where the twin keeps it.
    """

    path: tuple[Any, ...]
    ours: Any
    theirs: Any
    owner: Any
    key: Any

    def set_in_twin(self, value: Any) -> None:
        """Give the twin's variable a value, or take the variable away."""
        owner = self.owner
        if value is self.theirs or isinstance(owner, tuple):
            return
        if isinstance(owner, dict | list):
            if value is ABSENT:
                del owner[self.key]
            else:
                owner[self.key] = value
            return
        plain = type if isinstance(owner, type) else object  # whatever hooks the class has
        if value is ABSENT:
            plain.__delattr__(owner, self.key)
        else:
            plain.__setattr__(owner, self.key, value)


class Pair:
    """Two instances of a controller, which is a function or an object.

    Attributes:
        counterparts: by the `id` of each object that the driving instance holds, the twin's own.
            It is as `variables` last found them, and fits `deepcopy` as a memo.
    """

    def __init__(self, driving: Any, twin: Any) -> None:
        self.driving = driving
        self.twin = twin
        self.counterparts: dict[int, Any] = {}
        self._definitions: dict[int, Any] = {}  # the counterparts of classes and functions
        self._kept: list[Any] = []  # or another object could be given the `id` of one of those
        self._namespaces: dict[int, tuple[Any, Any]] = {}  # the pairs of modules and of classes
        self._read: set[str] = set()
        self._assigned: set[str] = set()
        self._visit_held(driving, twin)
        homes = ((*pair, self._changing(pair[0])) for pair in self._namespaces.values())
        self._homes = [home for home in homes if home[2]]

    def variables(self) -> list[Variable]:
        """Return each variable that holds no further ones."""
        self.counterparts = {}
        found = list(self._within((self.driving,), (self.twin,), None, ()))
        for source, target, names in self._homes:
            found += self._within(source, target, names, (id(source),))
        self.counterparts = self._definitions | self.counterparts
        return found

    def _within(self, source: Any, target: Any, keys: Any, path: Any) -> Iterator[Variable]:
        our_members = _namespace(source)
        their_members = _namespace(target)
        for key in {**our_members, **their_members} if keys is None else keys:
            ours = our_members.get(key, ABSENT)
            theirs = their_members.get(key, ABSENT)
            if ours is ABSENT and theirs is ABSENT:
                continue
            variable = Variable((*path, key), ours, theirs, target, key)
            if not _are_alike(ours, theirs):
                yield variable
            elif id(ours) not in self.counterparts:
                self.counterparts[id(ours)] = theirs
                # Several functions share a cell, and which of them leads to it may change.
                inner = (id(ours),) if isinstance(ours, types.CellType) else variable.path
                if ours is not theirs and len(inner) <= _DEEPEST:
                    yield from self._within(ours, theirs, None, inner)
            elif self.counterparts[id(ours)] is not theirs:  # as after `self.leg = self.legs[1]`
                yield variable

    def _changing(self, home: Any) -> list[str]:
        """Return the names in a module or a class that may hold state. Constants are many."""
        members = _namespace(home)
        held = {name for name in self._read & members.keys() if _may_change(members[name])}
        is_a_module = isinstance(home, dict)
        return sorted(held | (self._assigned if is_a_module else self._assigned & members.keys()))

    def _visit_held(self, ours: Any, theirs: Any, depth: int = 0) -> None:
        """Find the modules and classes behind a value, and behind what it holds."""
        if ours is theirs or id(ours) in self._definitions or depth > _DEEPEST:
            return None
        if isinstance(ours, types.MethodType) and isinstance(theirs, types.MethodType):
            return self._visit_held(ours.__self__, theirs.__self__, depth + 1)
        if _kind(ours) != _kind(theirs):
            return None
        if inspect.isclass(ours):
            return self._visit_class(ours, theirs)
        if inspect.isfunction(ours):
            self._visit_function(ours, theirs)
        self._visit_held(type(ours), type(theirs))
        if _are_alike(ours, theirs):
            others = _namespace(theirs)
            for key, member in _namespace(ours).items():
                self._visit_held(member, others.get(key), depth + 1)
        return None

    def _visit_class(self, ours: type, theirs: type) -> None:
        self._definitions[id(ours)] = theirs
        self._kept.append(ours)
        if issubclass(ours, enum.Enum):
            self._definitions |= {id(member): getattr(theirs, member.name) for member in ours}
            return
        self._namespaces[id(ours)] = ours, theirs
        for pair in zip(ours.__bases__, theirs.__bases__, strict=True):
            self._visit_held(*pair)
        for name, member in vars(ours).items():
            if not name.startswith("__") or inspect.isfunction(member):
                self._visit_held(_unwrapped(member), _unwrapped(vars(theirs).get(name)))

    def _visit_function(self, ours: Any, theirs: Any) -> None:
        self._definitions[id(ours)] = theirs
        self._kept.append(ours)
        read, assigned = _names(ours.__code__)
        self._read |= read
        self._assigned |= assigned
        self._visit_module(ours.__globals__, theirs.__globals__, read, 0)

    def _visit_module(self, ours: Any, theirs: Any, names: frozenset[str], depth: int) -> None:
        if ours is theirs or depth > _DEEPEST:
            return
        self._namespaces[id(ours)] = ours, theirs
        for name in sorted(names & ours.keys() & theirs.keys()):
            if inspect.ismodule(ours[name]):
                self._visit_module(vars(ours[name]), vars(theirs[name]), names, depth + 1)
            else:
                self._visit_held(ours[name], theirs[name])


def _unwrapped(member: Any) -> Any:
    """Return the function of a static or a class method, and any other member as it is."""
    return getattr(member, "__func__", member)


def _kind(value: Any) -> str:
    """Copies of a module have classes and functions of their own, which only share their names."""
    is_named = isinstance(value, type | types.FunctionType)
    return str(value.__qualname__ if is_named else type(value).__qualname__)


def _are_alike(ours: Any, theirs: Any) -> bool:
    """Whether both hold further variables, which can be paired."""
    if ours is ABSENT or isinstance(ours, _OPAQUE):
        return False
    if _kind(ours) != _kind(theirs):
        return False
    if isinstance(ours, list | tuple):
        is_one_value = isinstance(ours, tuple) and all(isinstance(one, _SCALARS) for one in ours)
        return len(ours) == len(theirs) <= _LONGEST_LIST and not is_one_value
    has_attributes = hasattr(ours, "__dict__") or hasattr(ours, "__slots__")
    return has_attributes or isinstance(ours, dict | types.CellType)


def _namespace(owner: Any) -> Any:
    """Return the variables that something holds, as a mapping to read."""
    if isinstance(owner, dict):
        return owner
    if isinstance(owner, list | tuple):
        return dict(enumerate(owner))
    if isinstance(owner, type):
        return vars(owner)
    if isinstance(owner, types.CellType):
        try:
            return {"cell_contents": owner.cell_contents}
        except ValueError:  # its variable is yet to be assigned
            return {}
    members = getattr(owner, "__dict__", {})
    if isinstance(owner, types.FunctionType):
        cells = dict(enumerate(owner.__closure__ or ()))
        return {**members, "__defaults__": owner.__defaults__, **cells}
    if isinstance(owner, functools.partial):
        return {"func": owner.func, "args": owner.args, "keywords": owner.keywords}
    kind: type = type(owner)
    slots = {name: getattr(owner, name, ABSENT) for name in _slots(kind)}
    return {**members, **slots}


@functools.lru_cache(maxsize=256)
def _slots(kind: type) -> list[str]:
    members = (pair for parent in kind.__mro__ for pair in vars(parent).items())
    slots = (name for name, member in members if inspect.ismemberdescriptor(member))
    return [name for name in slots if not name.startswith("__")]


def _may_change(value: Any) -> bool:
    if isinstance(value, types.FunctionType):
        return bool(value.__closure__ or value.__defaults__ or vars(value))
    if isinstance(value, tuple):
        return any(map(_may_change, value))
    is_a_descriptor = hasattr(type(value), "__get__")
    return not (is_a_descriptor or isinstance(value, (*_SCALARS, type, types.ModuleType)))


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """Return the globals and attributes that some code uses, and those that it assigns."""
    read = set(code.co_names)
    steps = dis.get_instructions(code)
    assigned = {one.argval for one in steps if one.opname in ("STORE_GLOBAL", "STORE_ATTR")}
    for inner_read, inner_assigned in map(_names, filter(inspect.iscode, code.co_consts)):
        read |= inner_read
        assigned |= inner_assigned
    return frozenset(read), frozenset(assigned)
