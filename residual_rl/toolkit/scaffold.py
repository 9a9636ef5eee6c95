"""Writes a project that trains as it stands, sized to its robot."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2

from residual_rl.core.errors import UserError, unknown_name
from residual_rl.models import grasps, grippers
from residual_rl.models.floating import free_base, solid_geoms
from residual_rl.models.furniture import furniture_joints
from residual_rl.models.joints import SPEED_PREFIX, TIP
from residual_rl.models.loading import RobotModel
from residual_rl.models.locomotion import find_locomotion
from residual_rl.models.lookup import settle_filters
from residual_rl.models.repairs import Repairs, sentences
from residual_rl.models.scene_building import ModelScene, build_scene
from residual_rl.models.step_response import name_differences
from residual_rl.models.surroundings import add_scene, name_overlaps
from residual_rl.storage.files import write_text
from residual_rl.toolkit.guesses import guessed_terms
from residual_rl.toolkit.template_facts import PERIOD_S, TEMPLATES

_FOR_KIND = {None: "reach", "quadruped": "quadruped", "legged": "floating", "wheeled": "floating"}
# The loader's guesses for an arm, which a floating base undoes.
_FOR_AN_ARM = ("compensated gravity", "put the tip", "chose a start pose")


def write_project(
    folder: Path,
    name: str,
    robot: RobotModel,
    template: str | None = None,
    scene: Path | None = None,
    grasp: str | None = None,
) -> tuple[str, list[str]]:
    """Write the model, a task called `name`, a controller, configs and a test into `folder`.

    Args:
        folder: an empty one.
        name: the task's.
        robot: the loaded model, which this may change.
        template: the kind of task. By default it follows from the robot's legs or wheels, and
            from what a scene has to grasp.
        scene: a URDF or MJCF file of what is around the robot.
        grasp: the body or geom that the grasping task takes hold of.

    Returns:
        The template, and a sentence for each change to the model, the loader's too.
    """
    if grasp is not None and template not in (None, "grasp"):
        raise UserError(f"template={template} grasps nothing; leave out template= or grasp=")
    is_chosen = template is not None
    template, notes = _prepare(robot, "grasp" if grasp else template)
    if scene is not None:
        notes += add_scene(robot.spec, scene)
        if not is_chosen and template == "reach" and grasps.likeliest(robot.spec.compile()):
            template = "grasp"
    options = {}
    if template == "grasp":
        options["grasp"] = grasp or _likeliest_grasp(robot)
        with _fitting(template):
            notes += grasps.start_above(robot.spec, options["grasp"])
    settle_filters(robot.spec)
    robot.save(folder / "model.xml")
    built = build_scene(folder / "model.xml", "position", PERIOD_S)
    model = built.scene.model
    notes += name_differences(robot.original, model)
    notes += _guessed_speeds(robot, built)
    notes += grippers.name_weak_grips(model)
    if scene is not None:
        notes += name_overlaps(model, model.body_rootid[model.site(TIP).bodyid[0]])
    facts: dict[str, Any] = {
        "name": name,
        "has_sensors": bool(built.own_sensors),
        "guesses": guessed_terms(robot, built),
        "unread": _unread_joints(built, options.get("grasp")),
    }
    facts |= TEMPLATES[template].facts(built, **options)
    if facts["unread"]:
        notes.append(
            "asked no encoder of furniture's joints, in env.simulator_only: "
            + ", ".join(facts["unread"])
        )
    if built.own_sensors:
        use = "left to env.model_sensors" if template == "quadruped" else "made a field of"
        notes.append(f"{use} each sensor: {', '.join(built.own_sensors)}")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("residual_rl.toolkit"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    for source, file in {
        f"{template}/task.py": "task.py",
        f"{template}/base.py": "base.py",
        "test.py": f"test_{name}.py",
        f"{template}/env.yaml": f"conf/env/{name}.yaml",
        f"{template}/randomization.yaml": f"conf/randomization/{name}.yaml",
    }.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        write_text(folder / file, templates.get_template(f"{source}.jinja").render(facts))
    return template, notes


def _likeliest_grasp(robot: RobotModel) -> str:
    model = robot.spec.compile()
    found = grasps.likeliest(model) or next(iter(grasps.graspable(model)), None)
    if found is None:
        raise UserError(
            "template=grasp found no loose object, and nothing that slides. Add one with scene=FILE"
        )
    return found


def _unread_joints(built: ModelScene, grasp: str | None) -> list[str]:
    """Return the furniture's joints, but for one that the grasped handle shows."""
    model = built.scene.model
    shown = grasps.graspable(model)[grasp].joint if grasp else None
    return [model.joint(joint).name for joint in furniture_joints(model) if joint != shown]


def _guessed_speeds(robot: RobotModel, built: ModelScene) -> list[str]:
    """MJCF has no place for a joint's top speed. A URDF's reader names its own guesses."""
    if any(note.startswith("guessed a top speed") for note in robot.repairs):
        return []
    guesses: Repairs = defaultdict(list)
    for joint in built.rig.driven:
        if robot.spec.numeric(SPEED_PREFIX + joint.name) is None:
            speed = f"{joint.max_speed:g} {joint.unit}/s"
            what = f"guessed a top speed of {speed}, as no {SPEED_PREFIX}JOINT gives one, for"
            guesses[what].append(joint.name)
    return sentences(guesses)


def _prepare(robot: RobotModel, template: str | None) -> tuple[str, list[str]]:
    model = robot.spec.compile()
    moving = find_locomotion(model)
    notes = list(robot.repairs)
    # A robot on a rail or a boom has its own joints to the world, and keeps them.
    is_mounted = bool(model.body_dofnum[moving.root] not in (0, 6))
    kind = None if is_mounted else moving.kind
    if kind and not template and not len(solid_geoms(model, moving.root)):
        notes.append(f"bolted down a {kind} robot, as it has no collision shape to stand on")
        kind = None
    chosen = template or _FOR_KIND[kind]
    if chosen not in TEMPLATES:
        raise unknown_name("template", chosen, TEMPLATES)
    if TEMPLATES[chosen].prepare is free_base:
        notes = [note for note in notes if not note.startswith(_FOR_AN_ARM)]
    if template is None and kind is not None:
        notes.append(f"took it for a {kind} robot; template=reach would bolt it down")
    with _fitting(chosen):
        return chosen, notes + TEMPLATES[chosen].prepare(robot.spec)


@contextlib.contextmanager
def _fitting(template: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except ValueError as error:
        cause = " ".join(str(error).split()).removeprefix("Error: ")
        raise UserError(f"template={template} does not fit this model: {cause}") from None
