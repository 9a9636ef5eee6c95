"""Follows the path by differential inverse kinematics, with look-ahead and PI feedback."""

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.base_policy import BasePolicy, Tunable

_DAMPING_M2 = 1e-4
_MOST_INTEGRAL_RAD = 0.2


def damped_inverse(jacobian: Array) -> Array:
    """Return what turns a motion of the tip into the joints', (batch, joints, 3)."""
    rows = jacobian.reshape(len(jacobian), jacobian.shape[1] // 3, 3)
    return rows @ np.linalg.inv(rows.mT @ rows + _DAMPING_M2 * np.eye(3))


class PathBase(BasePolicy):
    """target = planned angles + lead * their velocity + feedback on the tip's error.

    lead_s, lead_s2: how far the path's velocity and acceleration are fed forward, against lag.
    gain, integral_gain: on the tip's error, as joint angles. The second is per second.
    damping_s: on the error of the tip's velocity.
    lift_m: how far above the path it aims, against sag.
    friction_rad: added in each joint's planned direction of travel, against friction.
    """

    tunables = {  # noqa: RUF012
        "lead_s": Tunable(0.05, 0.0, 0.3),
        "lead_s2": Tunable(0.0, 0.0, 0.03),
        "gain": Tunable(0.5, 0.0, 6.0),
        "integral_gain": Tunable(4.0, 0.0, 40.0),
        "damping_s": Tunable(0.0, 0.0, 0.15),
        "lift_m": Tunable(0.0, 0.0, 0.04),
        "friction_rad": Tunable(0.0, 0.0, 0.08),
    }
    memory = {"planned": (6,), "integral": (6,)}  # noqa: RUF012

    def act(self, observation: Array) -> Array:
        """Return the joints' targets, shape (batch, 6), in radians."""
        layout = self.spec.observation
        step_s = self.spec.control_period_s
        params = {name: value[:, None] for name, value in self.params.items()}
        planned = self.state["planned"]
        integral = self.state["integral"]
        jacobian = observation[:, layout["tip_jacobian"]].reshape(len(observation), -1, 3)
        inverse = damped_inverse(observation[:, layout["tip_jacobian"]])

        def in_joints(at_tip: Array) -> Array:
            return (inverse @ at_tip[..., None])[..., 0]

        velocity = observation[:, layout["desired_velocity"]]
        acceleration = observation[:, layout["desired_acceleration"]]
        error = observation[:, layout["desired_goal"]] - observation[:, layout["tip_position"]]
        tip_velocity = (observation[:, None, layout["joint_velocity"]] @ jacobian)[:, 0]
        planned += step_s * in_joints(velocity - step_s / 2 * acceleration)
        integral += step_s * params["integral_gain"] * in_joints(error)
        np.clip(integral, -_MOST_INTEGRAL_RAD, _MOST_INTEGRAL_RAD, out=integral)
        aim = params["lead_s"] * velocity + params["lead_s2"] * acceleration
        aim += params["gain"] * error + params["damping_s"] * (velocity - tip_velocity)
        aim[:, 2:] += params["lift_m"]
        heading = np.tanh(in_joints(velocity + params["lead_s"] * acceleration) / 0.05)
        moved = planned + integral + in_joints(aim) + params["friction_rad"] * heading
        return self.spec.idle_action + moved
