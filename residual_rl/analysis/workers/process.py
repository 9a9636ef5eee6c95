"""A worker in another process of this machine.

The process is a new one. A fork would inherit MuJoCo's threads, OpenGL and torch half alive, and
`multiprocessing` would run the user's script again.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from typing import Any

from residual_rl.analysis.workers.host import Batch, Host
from residual_rl.config import project

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class LocalWorker:
    """Implements `pool.Worker`. The process gets the project, with the objects that `batch` names.

    Any error ends the process, and so does its parent's end.
    """

    def __init__(self, batch: Batch) -> None:
        self._unsent = [project.current().to_message(batch.payload.config)]
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # an error recurs in the parent, which plays the share again
            env={**os.environ, **_ONE_THREAD, "PYTHONPATH": path},
            start_new_session=True,  # Ctrl-C is for the parent
        )

    def call(self, method: str, *arguments: Any) -> Any:
        """Return the answer of a method of the process's `Host`."""
        requests = self._process.stdin
        answers = self._process.stdout
        assert requests is not None and answers is not None
        while self._unsent:
            pickle.dump(self._unsent.pop(), requests)
        pickle.dump((method, arguments), requests)
        requests.flush()
        return pickle.load(answers)

    def close(self) -> None:
        """End the process."""
        self._process.kill()
        self._process.wait()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()


def _serve() -> None:
    # The user's code may print or ask, so it does not get the pipes.
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    host = Host()
    try:
        with project.Project.from_message(pickle.load(requests)).active():
            while True:
                method, arguments = pickle.load(requests)
                pickle.dump(getattr(host, method)(*arguments), answers)
                answers.flush()
    finally:
        os._exit(1)  # a thread of the user's must not keep the parent waiting


if __name__ == "__main__":
    _serve()
