"""Runs a command as `python -m` would, in a fork of a process that has the imports done already.

The imports take longer than most of the tests' commands do.
"""

import ctypes
import gc
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # as a command sets it before it imports torch
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("hydra", "matplotlib.figure", "onnx", "onnxruntime", "pytest", "scipy.stats"),
        *("tensorboardX", "trimesh", "residual_rl.cli.launch", "residual_rl.toolkit.model_task"),
        *("residual_rl.analysis.commands.compare", "residual_rl.training.commands.train"),
        "residual_rl.deploy.commands.rollout",
    ]
)


def _join_network(pid):
    """What `nsenter --user --net` does."""
    libc = ctypes.CDLL(None, use_errno=True)
    for kind in ("user", "net"):
        with Path(f"/proc/{pid}/ns/{kind}").open() as namespace:
            if libc.setns(namespace.fileno(), 0):
                raise OSError(ctypes.get_errno(), f"cannot join the {kind} namespace")


def _become(module, arguments, cwd, environment, outputs, network):
    gc.freeze()  # or the first collection walks, and so copies, all that was preloaded
    for stream, output in zip((sys.stdout, sys.stderr), outputs, strict=True):
        file = os.open(output, os.O_WRONLY) if isinstance(output, str) else output.fileno()
        os.dup2(file, stream.fileno())
    if network is not None:
        _join_network(network)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.set_start_method(None, force=True)
    sys.path.insert(0, str(Path.cwd()))
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _start(module, arguments, cwd, environment, outputs, network):
    words, where = list(map(str, arguments)), str(Path(cwd).absolute())
    given = module, words, where, dict(environment), outputs, network
    process = _CONTEXT.Process(target=_become, args=given)
    process.start()
    return process


def run(module, arguments, cwd, network=None):
    """`network` is the id of a process in whose network namespace the command runs."""
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        process = _start(module, arguments, cwd, os.environ, (out.name, err.name), network)
        process.join()
        return subprocess.CompletedProcess(arguments, process.exitcode, out.read(), err.read())


class Started:
    """A command that goes on beside the test, like a `Popen` whose stderr joins its stdout."""

    def __init__(self, module, arguments, cwd=".", env=os.environ, network=None):
        reader, writer = _CONTEXT.Pipe(duplex=False)
        with reader, writer:
            self._process = _start(module, arguments, cwd, env, (writer, writer), network)
            self.stdout = os.fdopen(os.dup(reader.fileno()))
        self.kill = self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def communicate(self):
        with self.stdout:
            output = self.stdout.read()
        self._process.join()
        return output, None
