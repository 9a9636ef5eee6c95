"""Loads a URDF or MJCF file, ready for a task, and saves it with its meshes."""

import contextlib
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import mujoco

from residual_rl.core.errors import UserError
from residual_rl.models.completion import complete
from residual_rl.models.mjcf import from_mjcf
from residual_rl.models.repairs import Repairs, sentences
from residual_rl.models.urdf import from_urdf
from residual_rl.models.xml_files import read_xml
from residual_rl.storage.files import write_text

_ASSETS = "meshes"

warnings.filterwarnings("ignore", "obj_decoder: .*texture")  # no texture is drawn


@dataclass(frozen=True)
class RobotModel:
    """changes: each kind of change that loading made, and the parts that had it.

    original: the model with the file's own actuators, to compare `spec` with.
    """

    spec: mujoco.MjSpec
    changes: Repairs
    original: mujoco.MjModel

    @property
    def repairs(self) -> list[str]:
        """A sentence for each kind of change."""
        return sentences(self.changes)

    def save(self, path: Path) -> None:
        """Write MJCF, with the files that it needs in a folder beside it."""
        spec = self.spec.copy()
        spec.assets = assets = dict(self.spec.assets)
        model = self.spec.compile()
        for kind, addresses in (
            ("meshes", model.mesh_pathadr),
            ("hfields", model.hfield_pathadr),
            ("textures", model.tex_pathadr),
        ):
            for number, part in enumerate(getattr(spec, kind)):
                if part.file and part.file not in assets:
                    # Only MuJoCo knows the folder of a part that came with an attached model.
                    source = Path(os.fsdecode(model.paths[addresses[number] :].split(b"\0")[0]))
                    part.name = part.name or source.stem
                    part.file = f"{kind}_{number}_{source.name}"
                    assets[part.file] = source.read_bytes()
        spec.assets = assets
        spec.meshdir = _ASSETS
        spec.texturedir = _ASSETS
        for name, data in assets.items():
            (path.parent / _ASSETS).mkdir(exist_ok=True)
            (path.parent / _ASSETS / name).write_bytes(data)
        write_text(path, spec.to_xml())


def load_model(
    path: Path,
    tip: str | None = None,
    xacro_args: Mapping[str, str] | None = None,
    in_project: bool = False,
) -> RobotModel:
    """Read a URDF, xacro or MJCF file, and return it with a tip, a start pose and servos.

    Args:
        path: the file. Its meshes are looked for from there.
        tip: the link or site that does the work, or None to choose one.
        xacro_args: the values of a xacro file's arguments.
        in_project: whether a task uses the file already, so that its welds and limits must stay.

    Returns:
        The model, and a sentence for each repair.
    """
    repairs: Repairs = defaultdict(list)
    with explaining(path):
        spec, _ = read_spec(path, xacro_args, repairs)
        original = complete(spec, tip, in_project, repairs)
        spec.compile()
    return RobotModel(spec, repairs, original)


def read_spec(
    path: Path, xacro_args: Mapping[str, str] | None, repairs: Repairs
) -> tuple[mujoco.MjSpec, bool]:
    """Return the model in a file, repaired so that it compiles, and whether the file is a URDF."""
    root = read_xml(path, xacro_args)
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(lambda text: None)  # or it writes a log file here
    if root.tag == "robot":
        return from_urdf(root, path, repairs), True
    if root.tag == "mujoco":
        return from_mjcf(path, repairs), False
    raise ValueError(f"it starts with <{root.tag}>, not URDF's <robot> or MJCF's <mujoco>")


@contextlib.contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Turn what MuJoCo or a reader finds wrong with a model into a `UserError` on its file."""
    try:
        yield
    except UserError:
        raise
    except ValueError as error:
        cause = " ".join(str(error).split()).removeprefix("Error: ")
        raise UserError(f"cannot use {path}: {cause}. Correct the model") from None
