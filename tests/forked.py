"""Runs a command as `python -m` would, in a fork of a process that has torch loaded already.

The imports take longer than most of the tests' commands do.
"""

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
    ["gymnasium", "hydra", "matplotlib.figure", "onnx", "pytest", "torch", "trimesh"]
)


def _become(module, arguments, cwd, environment, outputs):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in zip((sys.stdout, sys.stderr), outputs, strict=True):
        os.dup2(os.open(path, os.O_WRONLY), stream.fileno())
    multiprocessing.set_start_method(None, force=True)
    sys.path.insert(0, str(Path.cwd()))
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def run(module, arguments, cwd):
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        given = module, arguments, str(cwd), dict(os.environ), (out.name, err.name)
        process = _CONTEXT.Process(target=_become, args=given)
        process.start()
        process.join()
        return subprocess.CompletedProcess(arguments, process.exitcode, out.read(), err.read())
