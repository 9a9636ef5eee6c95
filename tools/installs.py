"""Install the last commit into fresh environments elsewhere, and use it as a stranger would.

Example: python tools/installs.py wheel git --torch-from https://download.pytorch.org/whl/cpu
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHORT = "steps=6000 evaluation.times=1 evaluation.episodes=16 evaluation.final_episodes=16"
SEARCH = "search.generations=1 search.population=4 search.episodes=2"
MAIN_PATH = (
    f"train +env=push {SHORT} out=résumé",
    f"compare run=résumé episodes=16 sweep_episodes=0 video.episodes=1 {SEARCH} out=verdict",
    "export run=résumé episodes=16 out=bündel",
    f"train +env=trifinger env.scoring_seconds=2 {SHORT} out=fingers",
    "export run=fingers episodes=2 out=cube",
    "rollout bundle=bündel robot=sim episodes=1 guards.sensor_timeout_s=2 out=logs",
)
# For each extra, a command that is refused without it, and the modules that it must bring.
EXTRAS = {
    "demos": ("demos convert=logs +env=push format=minari", "h5py, pyarrow, pygame"),
    "logs": ("identify +env=push logs=empty.mcap", "pyarrow, rosbags.rosbag2"),
    "viewer": ("check +env=push view=true", "viser"),
    "sweeps": ("train -m +env=push hydra/sweeper=optuna", "optuna, submitit"),
    "ray": ("train +env=push cluster.samplers=1", "ray, hydra_plugins.hydra_ray_launcher"),
    "ros2": ("rollout bundle=bündel robot=ros2", "residual_rl.deploy.robots.ros2_node"),
    "dynamixel": (
        "rollout bundle=bündel robot=dynamixel robot.port=none robot.ids.one=1",
        "dynamixel_sdk",
    ),
    "feetech": (
        "rollout bundle=bündel robot=feetech robot.port=none robot.calibration=none",
        "scservo_sdk",
    ),
    "trifinger": (
        "rollout bundle=cube robot=trifinger robot.frontend=simulation",
        "trifinger_simulation",
    ),
}


def check(kind: str, options: argparse.Namespace, folder: Path) -> None:
    (work := folder / "my wörk").mkdir()
    own = str(folder / "venv" / "bin" / "python")

    def pip(*words: str) -> str:
        line = [own, "-m", "pip", "--disable-pip-version-check", *words]
        return subprocess.run(
            line, check=True, cwd=folder, stdout=subprocess.PIPE, text=True
        ).stdout

    def use(line: str) -> subprocess.CompletedProcess[str]:
        words = [own, "-m", *f"residual_rl.{line}".split()]
        return subprocess.run(words, cwd=work, capture_output=True, text=True)

    shared = ["--system-site-packages"] if options.own_torch else []
    subprocess.run([options.python, "-m", "venv", *shared, folder / "venv"], check=True)
    if not options.own_torch:
        index = ["--index-url", options.torch_from] if options.torch_from else []
        pip("install", "torch==2.13.0", *index)
    # The pip that comes with Python 3.11 refuses a git URL that has no host.
    source = ROOT.as_uri().replace("file://", "git+file://localhost")
    source += "#subdirectory=light" if options.light else ""
    if kind == "wheel":
        pip("wheel", "--no-deps", source)
        source = next(folder.glob("*.whl")).as_uri()
    name = "residual-rl-light[train]" if options.light else "residual-rl"
    pip("install", f"{name} @ {source}")
    for line in MAIN_PATH:
        done = use(line)
        assert done.returncode == 0, done.stderr
        print(done.stdout, end="", flush=True)
    (work / "empty.mcap").touch()
    core = set(pip("freeze").splitlines())
    for extra, (line, modules) in EXTRAS.items() if options.extras else ():
        done = use(line)
        assert done.returncode == 2 and f"residual-rl[{extra}]" in done.stderr, done.stderr
        pip("install", f"residual-rl[{extra}] @ {source}")
        subprocess.run([own, "-c", f"import {modules}"], check=True, cwd=work)
        added = {row.split("==")[0] for row in set(pip("freeze").splitlines()) - core}
        pip("uninstall", "--yes", *added - {row.split("==")[0] for row in core})
        print(f"[{extra}] is named when missing, and installs alone", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=("wheel", "git"))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--torch-from", help="an index with torch's CPU build")
    parser.add_argument("--own-torch", action="store_true", help="use the one that --python has")
    parser.add_argument("--light", action="store_true", help="install light/, without PyBullet")
    parser.add_argument("--extras", action="store_true", help="try each: missing, then alone")
    options = parser.parse_args()
    for chosen in options.kinds:
        with tempfile.TemporaryDirectory() as scratch:
            check(chosen, options, Path(scratch))
