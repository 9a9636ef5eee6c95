"""Whether hardware may move: with an operator or by the user's word, and at which risks."""

import sys
from collections.abc import Sequence

from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.progress import say
from residual_rl.deploy.operator import Operator
from residual_rl.deploy.supervisor import Supervisor
from residual_rl.deploy.timing import Interrupts

# What no guard can prevent, under the names that `accept=` takes.
RISKS = {
    "torque_after_kill": "if this process is killed or freezes, the robot keeps its last torque, "
    "unless it has a watchdog of its own",
    "limp_on_stop": "this robot takes no position command, so a stop cannot hold it up",
    "fall_on_stop": "a stop holds the legs' joints and does not balance the robot, so it can fall",
    "limp_on_connect": "LeRobot switches the torque off as it connects, so a raised arm drops",
    "force_frame": "no guard can tell whether the force sensor's frame and sign are the model's, "
    "and with wrong ones the arm yields the wrong way",
    "unchecked_links": "this robot takes no joint commands, so its links cannot be checked for "
    "collisions",
}


class NoConsent(UserError):
    """Nothing has moved, because the user has not allowed it."""


class Consent:
    """One command's leave to move a robot. Each risk is put to the user once.

    Args:
        driver: the name in `robot=`.
        operator, accept: the settings of those names.
    """

    def __init__(self, driver: str, operator: bool | None, accept: Sequence[str]) -> None:
        for name in accept:
            if name not in RISKS:
                raise unknown_name("risk in accept", name, RISKS)
        self._driver = driver
        self._operator = operator
        self._accepted = set(accept)

    def operator_for(self, supervisor: Supervisor) -> Operator | None:
        """Return the person to ask, if there is one."""
        if self._operator is None and _is_simulation(supervisor):
            return None
        return self._present(supervisor.interrupts)

    def before_connecting(self) -> None:
        """Raise `NoConsent` if merely connecting would move the robot against the user's will."""
        if self._driver != "lerobot":
            return
        operator = self._present(Interrupts())
        if operator is None:
            return self._require(["limp_on_connect"], None)
        with operator.listening():
            return self._require(["limp_on_connect"], operator)

    def before_moving(
        self, supervisor: Supervisor, operator: Operator | None, placed: bool
    ) -> None:
        """Raise `NoConsent` unless an episode may begin. A simulation has `placed` itself."""
        if not placed and not _is_simulation(supervisor):
            self._require(_risks(supervisor), operator)

    def _present(self, interrupts: Interrupts) -> Operator | None:
        at_a_terminal = sys.stdin is not None and sys.stdin.isatty()
        is_asked = at_a_terminal if self._operator is None else self._operator
        return Operator(interrupts) if is_asked else None

    def _require(self, risks: Sequence[str], operator: Operator | None) -> None:
        if operator is None and self._operator is None:
            raise NoConsent(
                "there is no terminal at which to ask an operator, so the robot was not moved. "
                "Run this at a terminal, or give operator=true to answer on standard input, or "
                "operator=false to let the robot move unattended"
            )
        left = [name for name in risks if name not in self._accepted]
        for name in left:
            if operator is None and self._driver == "custom":
                # Whoever wrote the driver and runs it unattended answers for what it does.
                say(f"No guard can prevent this: {RISKS[name]}")
            elif operator is None or not operator.agrees(f"Beware: {RISKS[name]}."):
                raise NoConsent(
                    f"the robot was not moved, because {RISKS[name]}. To run it in spite of that, "
                    f"give 'accept=[{','.join(risks)}]'"
                )
            self._accepted.add(name)


def _is_simulation(supervisor: Supervisor) -> bool:
    """No hardware can follow a clock that is not the real one."""
    return supervisor.simulated or not supervisor.clock.real_time


def _risks(supervisor: Supervisor) -> list[str]:
    wiring = supervisor.wiring
    takes_joints = len(wiring.position_outputs) or len(wiring.torque_outputs)
    by_torque = "N m" in wiring.outputs.values()
    applies = {
        "torque_after_kill": by_torque,
        "limp_on_stop": by_torque and not len(wiring.position_outputs),
        "fall_on_stop": wiring.rig.floating,
        "force_frame": "N" in wiring.rig.sensor_inputs.values() and not wiring.rig.floating,
        "unchecked_links": bool(wiring.rig.joints) and not takes_joints,
    }
    return [name for name, holds in applies.items() if holds]
