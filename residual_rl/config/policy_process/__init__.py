"""A policy in a process of its own, whose Python may have other packages than ours.

The interpreter is named by the environment and never by a config, since a bundle stores that.
"""

import json
import os
import subprocess
import sys
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from residual_rl.config.policy_process import worker
from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError

VARIABLE = "RESIDUAL_RL_BASE_PYTHON"


class PolicyProcess:
    """Runs `worker.load(file, name, method, options)` there. `label` is its name in messages."""

    def __init__(
        self, label: str, file: Path, name: str, method: str | None, options: Mapping[str, Any]
    ) -> None:
        self._label = label
        self._python = os.environ.get(VARIABLE) or sys.executable
        words = [worker.__file__, json.dumps([str(file), name, method, options])]
        try:
            self._process = process = subprocess.Popen(
                [Path(self._python).expanduser(), *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the control loop, which stops the robot
            )
        except OSError as error:
            raise UserError(
                f"cannot start {self._python} ({error.strerror}); correct {VARIABLE}"
            ) from None
        weakref.finalize(self, _end, process)
        self._reply()

    def __call__(self, parts: Mapping[str, Array], batched: bool) -> Array:
        """Return its answers to a batch of observations, given as `worker.answer` takes them."""
        assert self._process.stdin is not None
        try:
            worker.send(self._process.stdin, {**parts, worker.BATCHED: batched})
        except BrokenPipeError:
            raise self._ended() from None
        return self._reply()["answers"]

    def _reply(self) -> dict[str, Array]:
        assert self._process.stdout is not None
        reply = worker.receive(self._process.stdout)
        if reply is None:
            raise self._ended()
        if "error" in reply:
            raise UserError(f"{self._label} failed: {reply['error']}. {self._advice}")
        return reply

    def _ended(self) -> UserError:
        status = self._process.wait()
        return UserError(f"the process of {self._label} ended with status {status}. {self._advice}")

    @property
    def _advice(self) -> str:
        return f"It ran in {self._python}; {VARIABLE} can name another Python, which needs NumPy"


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.communicate()
