import compileall
import gc
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import settings

from residual_rl.config import project
from tests.support import QUICK, ROBOTS, ROOT, command

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Where Python is told to write no bytecode, every process of a test would compile anew."""
    if not hasattr(config, "workerinput"):
        for folder in ("residual_rl", "envs", "conf"):
            compileall.compile_dir(ROOT / folder, quiet=2)


def pytest_collection_finish():
    gc.freeze()  # the imported libraries would slow every later garbage collection


def missing(what):
    if os.environ.get("RESIDUAL_RL_TEST_EVERYTHING"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"needs {what}")


@pytest.fixture(scope="session")
def opengl():
    from residual_rl.sim.canvas import NoRenderer, _context_type

    try:
        _context_type()
    except NoRenderer:
        missing("an OpenGL library")


@pytest.fixture
def page():
    """A browser page that is offline."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome") or missing("Chromium")
    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        quiet = ["--disable-background-networking", rules]
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        yield browser.new_context(offline=True).new_page()
        browser.close()


@pytest.fixture(scope="session")
def push_run(tmp_path_factory):
    """A briefly trained run, under a name that is hostile to pages and shells. Do not change it."""
    out = tmp_path_factory.mktemp("trained") / "<img src=x onerror=alert(1)> é $x$, 'a'"
    done = command("train", "+env=push", "steps=3200", *QUICK, f"out={out}", cwd=out.parent)
    assert done.returncode == 0, done.stderr
    return out


@pytest.fixture(scope="session")
def recipe_run(tmp_path_factory):
    """What `api.train` returns for a full recipe that keeps a predictor. Do not change it."""
    from tests.training.recipe.support import train

    return train(tmp_path_factory.mktemp("recipe") / "run")


@pytest.fixture(scope="session")
def kuka(tmp_path_factory):
    """A new project. Do not change it."""
    parent = tmp_path_factory.mktemp("own")
    done = command("new", "arm", f"model={ROBOTS / 'kuka_iiwa/model.urdf'}", cwd=parent)
    assert done.returncode == 0, done.stderr
    return parent / "arm"


@pytest.fixture
def inside(kuka, tmp_path, monkeypatch):
    """A copy of that project, which this process takes as its own."""
    folder = shutil.copytree(kuka, tmp_path / "my projéct")
    monkeypatch.setenv(project.VARIABLE, str(folder))
    monkeypatch.syspath_prepend(folder)
    return folder


_BRING_UP_LOOPBACK = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
print("up", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def network():
    """The id of a process whose network has loopback alone, for DDS and Ray."""
    words = ["unshare", "-rn", sys.executable, "-c", _BRING_UP_LOOPBACK]
    try:
        holder = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except FileNotFoundError:
        missing("unshare")
    with holder:
        if holder.stdout.readline() != b"up\n":
            missing("a network namespace")
        yield holder.pid


@pytest.fixture
def isolated(network):
    """A command prefix that enters that network."""
    return ["nsenter", f"--target={network}", "--user", "--net", "--preserve-credentials"]
