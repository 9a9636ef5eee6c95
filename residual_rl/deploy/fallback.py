"""What drives while a guard has faded the correction out.

Gains that were tuned behind a predictor can be unstable without it. So the robot falls back on
parameters that were judged on the raw readings: the retuned base's, or else the user's own.
"""

from residual_rl.core.adaptation import Adaptation
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Controller
from residual_rl.storage.bundle import Bundle


class Fallback:
    """One episode's base with the parameters that were judged alone, beside the `policy`'s."""

    def __init__(self, bundle: Bundle, policy: Controller) -> None:
        controller_spec = policy.controller_spec
        self._policy = policy
        self._base = None
        if controller_spec.adaptation.predictor is None:
            return  # the policy's parameters were chosen on the raw readings
        params = bundle.manifest.retuned_params or controller_spec.original_params
        alone = controller_spec.adapted(Adaptation(params))
        if alone.base_params != controller_spec.base_params:
            self._base = alone.base(alone.spec, 1, alone.base_params)

    def __call__(self, observation: Array, is_driving: bool) -> Array | None:
        """Return its action, or None if that is the policy's own base's. Call it before the policy.

        Until it `is_driving`, it takes over what the policy's base remembers, where a base can be
        given that. Otherwise it could be a phase behind, and open a gripper that holds something.
        """
        if self._base is None:
            return None
        if self._base.can_rewind and not is_driving:
            self._base.restore(self._policy.base.snapshot())
        return self._base(observation)
