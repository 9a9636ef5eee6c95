"""Gives every contact of some geoms one sliding friction, and leaves the rest of it as it was.

MuJoCo takes all of a contact's parameters from the geom of higher priority. Between equals it
mixes them, and takes the larger friction, which would hide a low one. So a geom is put above those
that it can touch, and is given the parameters that its contacts had. One geom can carry only one
set of those. Where its contacts differ, the friction is given to the other geom as well.
"""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.sim.backends.mujoco_engine import MujocoEngine

# Each field of a geom that its contacts take, and a contact's name for it.
_FIELDS = {
    "geom_condim": "dim",
    "geom_friction": "friction",
    "geom_solref": "solref",
    "geom_solimp": "solimp",
    "geom_adhesion": "adhesion",
}
_TWO_BALLS = """<mujoco><worldbody>
  <geom size="1"/><body pos="0 0 1"><freejoint/><geom size="1"/></body>
</worldbody></mujoco>"""


@dataclass(frozen=True)
class _Plan:
    """How one geom gets its friction.

    rank: its priority. parameters: the model's fields that it carries, if any.
    above, beside: the geoms that still outrank it, and those that still mix with it.
    """

    geom: int
    rank: int
    parameters: dict[str, Array]
    above: Array
    beside: Array


def geom_friction(engine: MujocoEngine, geoms: Array) -> Callable[[Array, Array], None]:
    """Return a function that sets the friction of these geoms' contacts, from ids and values."""
    model = engine.model
    # Even numbers, so that an odd one fits between any two, and marks a geom that a term has set.
    ranks = 2 * (model.geom_priority - model.geom_priority.min(initial=0))
    plans = [_plan(model, geom, ranks) for geom in geoms.tolist()]
    above = np.unique(np.concatenate([plan.above for plan in plans]))
    beside = np.unique(np.concatenate([plan.beside for plan in plans]))

    def apply(ids: Array, values: Array) -> None:
        priority = engine.parameter("geom_priority")
        priority[ids] = np.maximum(priority[ids], ranks)
        for plan in plans:
            priority[ids, plan.geom] = plan.rank
            for field, value in plan.parameters.items():
                engine.parameter(field)[ids, plan.geom] = value
        friction = engine.parameter("geom_friction")
        sliding = friction[ids, :, 0]
        wanted = sliding.copy()
        wanted[:, beside] = np.minimum(sliding[:, beside], values)
        wanted[:, above] = values
        sliding = np.where(priority[ids] % 2, sliding, wanted)
        sliding[:, geoms] = values
        friction[ids, :, 0] = sliding

    return apply


def _plan(model: mujoco.MjModel, geom: int, ranks: Array) -> _Plan:
    others = _can_touch(model, geom)
    not_above = others[ranks[others] <= ranks[geom]]
    for carried in (others, not_above):
        contacts = _contact_parameters(model, geom, carried)
        if all(np.allclose(rows, rows[:1], rtol=1e-12, atol=0) for rows in contacts.values()):
            rank = ranks[carried].max(initial=ranks[geom]) + 1
            changed = {
                field: rows[0]
                for field, rows in contacts.items()
                if len(rows) and not np.array_equal(rows[0], getattr(model, field)[geom])
            }
            return _Plan(geom, rank, changed, others[ranks[others] > rank], others[:0])
    above = others[ranks[others] > ranks[geom]]
    return _Plan(geom, ranks[geom], {}, above, others[ranks[others] == ranks[geom]])


def _can_touch(model: mujoco.MjModel, geom: int) -> Array:
    """Return the geoms that can collide with this one, but not in an explicit pair with it."""
    kind = model.geom_contype
    affinity = model.geom_conaffinity
    touches = ((kind & affinity[geom]) | (affinity & kind[geom])) > 0
    welds = model.body_weldid[model.geom_bodyid]
    moves = model.body_dofnum[welds] > 0
    touches &= (welds != welds[geom]) & (moves | moves[geom])
    if not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT):
        parents = model.body_weldid[model.body_parentid[welds]]
        related = (parents == welds[geom]) | (welds == parents[geom])
        touches &= ~(related & moves & moves[geom])
    touches[model.pair_geom2[model.pair_geom1 == geom]] = False
    touches[model.pair_geom1[model.pair_geom2 == geom]] = False
    return np.flatnonzero(touches)


def _contact_parameters(model: mujoco.MjModel, geom: int, others: Array) -> dict[str, Array]:
    """Return the fields of each kind of contact that the geom has, with its own sliding friction.

    MuJoCo itself mixes them, for two balls that are given the geoms' fields.
    """
    taken = [*_FIELDS, "geom_priority"]
    kinds = np.column_stack([getattr(model, field)[others] for field in taken])
    probe = copy.copy(_two_balls())
    data = mujoco.MjData(probe)
    found: dict[str, list[Array]] = {field: [] for field in _FIELDS}
    for other in others[np.unique(kinds, axis=0, return_index=True)[1]]:
        for field in taken:
            getattr(probe, field)[:] = getattr(model, field)[[geom, other]]
        mujoco.mj_kinematics(probe, data)
        mujoco.mj_collision(probe, data)
        for field, name in _FIELDS.items():
            found[field].append(getattr(data.contact, name)[0].copy())
        _, _, spinning, rolling, _ = found["geom_friction"].pop()
        found["geom_friction"].append(np.array([model.geom_friction[geom, 0], spinning, rolling]))
    return {field: np.array(rows) for field, rows in found.items()}


@functools.cache
def _two_balls() -> mujoco.MjModel:
    return mujoco.MjModel.from_xml_string(_TWO_BALLS)
