"""Writes a project that trains as it stands, sized to its robot."""

from pathlib import Path

import jinja2
import numpy as np

from residual_rl.models import joints
from residual_rl.models.loading import RobotModel
from residual_rl.models.scene_building import build_scene
from residual_rl.storage.files import write_text

# Of how far the tip moves for a radian.
_TOLERANCE_SHARE, _DAMPING_SHARE = 0.01, 0.03
_PAYLOAD_SHARE = 0.05  # of the moving mass


def write_project(folder: Path, name: str, robot: RobotModel) -> None:
    """Write the model, a task called `name`, a controller, configs and a test into `folder`."""
    robot.save(folder / "model.xml")
    built = build_scene(folder / "model.xml", "position", 0.04)
    model, rig, kinematics = built.scene.model, built.rig, built.kinematics
    lever_m = max(float(np.linalg.norm(kinematics(kinematics.start[None])[1][0], ord=2)), 0.01)
    first = joints.own_joints(model)[0]
    driven = [rig.joints.index(joint) for joint in rig.driven]
    facts = {
        "name": name,
        "tolerance_m": _rounded(_TOLERANCE_SHARE * lever_m),
        "damping": _rounded((_DAMPING_SHARE * lever_m) ** 2),
        "payload_kg": _rounded(_PAYLOAD_SHARE * model.body_subtreemass[model.jnt_bodyid[first]]),
        "max_speed": _rounded(min(1.5, np.median([joint.max_speed for joint in rig.driven]))),
        "driven": driven,
        "has_friction": model.dof_frictionloss.any(),
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("residual_rl.toolkit"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    for template, file in {
        "task.py": "task.py",
        "base.py": "base.py",
        "test.py": f"test_{name}.py",
        "env.yaml": f"conf/env/{name}.yaml",
        "randomization.yaml": f"conf/randomization/{name}.yaml",
    }.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        write_text(folder / file, templates.get_template(f"{template}.jinja").render(facts))


def _rounded(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="0")
