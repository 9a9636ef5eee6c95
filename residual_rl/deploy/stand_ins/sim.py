"""The process behind `robot=sim` in real time. Its standard input and output carry messages.

A command starts a control step at once. If none comes in time, the last one stays in force.
"""

import contextlib
import math
import os
import signal
import time

from residual_rl.config.project import Project
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.deploy.robots.link import PipeLink
from residual_rl.deploy.simulation import Simulation

_PATIENCE = 1.6  # control periods


def serve(link: PipeLink) -> None:
    """Simulate the task that the first message describes, until the controller leaves."""
    (config,) = link.receive(60.0)
    with Project.from_message(config["project"]).active():
        _keep_time(link, Simulation(config))


def _keep_time(link: PipeLink, simulation: Simulation) -> None:
    link.send(**simulation.about())
    due = math.inf
    while True:
        commanded = False
        for message in link.receive(min(due - time.monotonic(), 60.0)):
            commanded = "command" in message
            if commanded:
                simulation.command = message["command"]
            else:
                simulation.reset(message["seed"])
                link.send(seed=message["seed"], **simulation.state())
                due = math.inf
        if commanded or time.monotonic() >= due:
            due = time.monotonic() + (_PATIENCE if commanded else 1.0) * simulation.period_s
            simulation.step()
            due = due if simulation.running else math.inf
            link.send(**simulation.state())


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the controller
    _link = PipeLink(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # what a task or an engine prints is no message
    with contextlib.suppress(RobotFault):  # the controller has left
        try:
            serve(_link)
        except UserError as error:
            _link.send(error=str(error))
        except ImportError as error:
            _link.send(error=f"robot=sim needs {error.name}. Run: pip install residual-rl")
