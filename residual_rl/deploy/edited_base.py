"""A parameter that the user changes in their own file after training reaches the robot."""

import copy
import math

from residual_rl.config.written_params import edits, written_params
from residual_rl.core.errors import UserError
from residual_rl.core.progress import say
from residual_rl.storage.bundle import Bundle

_ROUNDING = 1e-3  # a retuned value that was copied into the file has lost digits


def with_edited_base(bundle: Bundle, policy_drives: bool) -> Bundle:
    """Return the bundle with the user's base as their files now give it.

    The policy keeps the parameters that it was judged with. If it is to drive, and has more of
    one than the user has since lowered it to, raise a `UserError`: that may have been a limit.
    """
    env = bundle.manifest.env
    controller_spec = copy.copy(bundle.controller_spec)
    now = written_params(env["name"], env["base"], controller_spec.base)
    if env.get("written_params") is not None:
        edited = edits(env["written_params"], now)
    else:  # an older run cannot tell an edit from a setting, so shadow takes whichever is lower
        stored = env["base_params"]
        differing = {} if policy_drives else edits({source: stored for source in now}, now)
        edited = {n: e for n, e in differing.items() if abs(e[0]) < abs(stored.get(n, 0.0))}
    files = {"code": env["base"].partition(":")[0], "config": f"conf/env/{env['name']}.yaml"}
    retuned = bundle.manifest.retuned_params or {}
    params = dict(controller_spec.original_params)
    for name, (value, source) in edited.items():
        if name not in params:
            continue
        was = float(params[name])
        used = float(controller_spec.base_params[name])
        most = max(abs(used), abs(retuned.get(name, 0.0)))
        is_retuned = math.isclose(value, retuned.get(name, used), rel_tol=_ROUNDING)
        if policy_drives and abs(value) < min(abs(was), most) and not is_retuned:
            raise UserError(
                f"{files[source]} has lowered {name} from {was:g} to {value:g} since training, and "
                f"the policy would drive with {most:g}. Train again, or use mode=shadow"
            )
        say(f"Your base has {name}={value:g}, as {files[source]} now says. Training had {was:g}")
        params[name] = value
    controller_spec.original_params = controller_spec.base.complete_params(params)
    changed = copy.copy(bundle)
    changed.controller_spec = controller_spec
    return changed
