import json
import re
import shutil
import subprocess
import sys

import pytest

from tests import forked, manual
from tests.manual import ROOT
from tests.support import ROBOTS, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SWING_UP = ROOT / "examples/pendulum/swing_up.py"
# These need a person, your own driver or a project. Other tests stand in for those.
ELSEWHERE = {"record=keyboard", "robot=custom", "+env=my_task", "run=runs/first", "model=$MODEL"}
ELSEWHERE |= {"bundle=bundles/insert"}
OWN_TESTS = ("cluster.md", "so101.md", "urdf.md", "grasping.md")
WITH_COMMANDS = [p for p in PAGES if any(manual.commands(p)) and p.name not in OWN_TESTS]


@pytest.fixture(scope="module")
def earlier_work(tmp_path_factory, push_run):
    """What a reader has from the pages before."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(push_run, folder / "runs/push")
    shutil.copytree(ROBOTS / "kuka_iiwa/meshes", folder / "meshes")
    shutil.copy(ROBOTS / "kuka_iiwa/model.urdf", folder / "arm.urdf")
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copy(SWING_UP, folder)
    done = command("export", "run=runs/push", "out=bundles/push", "episodes=8", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.name)
def test_its_commands_run(page, earlier_work, tmp_path, network, isolated, opengl):
    lines = [(name, words) for name, words in manual.commands(page) if not ELSEWHERE & set(words)]
    folder = shutil.copytree(earlier_work, tmp_path / "here")
    stand_in = None
    if any("robot=ros2" in words for _, words in lines):
        (words,) = (w for name, w in manual.commands(ROOT / "docs/robots.md") if name == "stand_in")
        line = [*isolated, sys.executable, "-m", "residual_rl.stand_in", *words[:-1]]
        stand_in = subprocess.Popen(line, cwd=earlier_work, stdout=subprocess.PIPE)
        stand_in.stdout.readline()
    for made in ("runs/push", "bundles/push"):
        if any(f"out={made}" in words for _, words in lines):
            shutil.rmtree(folder / made)
    script = [json.dumps(line) for line in lines if line[0] != "stand_in"]
    try:
        done = forked.run("tests.manual", script, folder, network)
    finally:
        if stand_in:
            stand_in.terminate(), stand_in.communicate()
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    assert len(re.findall(r"^\$ ", done.stdout, re.MULTILINE)) == len(script)


def test_the_readme_shows_the_controller_that_its_command_was_tested_with():
    assert f"```python\n{SWING_UP.read_text()}```" in (ROOT / "README.md").read_text()


def test_the_sites_menu_has_every_page():
    listed = re.findall(r"- (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    assert {ROOT / "docs" / name for name in listed} == set((ROOT / "docs").rglob("*.md"))


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name
)
def test_its_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists(), link
        # A macro writes some pages' headings, and the site's build checks the links to those.
        if anchor and "{{" not in target.read_text():
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], anchor


@pytest.mark.parametrize(
    "name", sorted({p.stem for p in ROOT.glob("residual_rl/[!_]*.py")} - {"toolkit"})
)
def test_help_has_a_purpose_an_example_and_the_settings(name, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [])
    manual.run(name, ["--help"])
    wanted = rf"\.\n.*Examples?:\n  python -m residual_rl.{name} .*Settings:\n\w"
    assert re.search(wanted, capsys.readouterr().out, re.DOTALL)
