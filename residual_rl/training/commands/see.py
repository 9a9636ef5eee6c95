"""The work of `residual_rl.see` and `api.see`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from residual_rl.config.request import Outcome, Request
from residual_rl.config.subject import chosen_experiment
from residual_rl.core.arrays import length
from residual_rl.core.progress import progress_bar
from residual_rl.core.settings import parse, within
from residual_rl.storage.estimator import onnx_estimator
from residual_rl.storage.files import replacing, write_json
from residual_rl.storage.outputs import dated, holding, refuse_if_used

_RESULT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class _Settings:
    images: str | None
    count: int = within(32, 500_000)
    updates: int = within(1)
    seed: int = within(0)
    device: str
    threads: int = within(0, 4096)
    out: str | None


def see(request: Request) -> Outcome:
    """Do what the settings of conf/see.yaml ask for, and return what was done."""
    experiment = chosen_experiment(request, run=None)
    settings = parse(_Settings, request.own_settings())
    vision = experiment.camera_settings()
    name = f"{experiment.settings.name}_vision"
    out = dated("runs", name) if settings.out is None else Path(settings.out).expanduser()
    refuse_if_used(out)
    from residual_rl.learn.estimating import train_estimator
    from residual_rl.sim.estimates import EstimatedEntries
    from residual_rl.training.image_sets import read_set, render_set, write_set
    from residual_rl.training.trainer import check_device

    check_device(settings.device)
    EstimatedEntries(experiment.task, vision)  # refuses entries that no estimate could change
    held_out = min(max(settings.count // 10, 32), 2000)
    to_render = held_out if settings.images else held_out + settings.count
    with progress_bar("rendering", to_render, "image") as bar:
        if settings.images is None:
            data = render_set(experiment, settings.count, "train", settings.threads, bar.update)
        else:
            data = read_set(Path(settings.images).expanduser(), experiment)
        unseen = render_set(
            experiment.for_scoring(), held_out, "test", settings.threads, bar.update
        )
    file = out / "estimator.onnx"
    with holding(out):
        refuse_if_used(out)
        if settings.images is None:
            write_set(out / "images.safetensors", data, experiment)
        with progress_bar("training", settings.updates, "update") as bar:
            network = train_estimator(
                data, settings.updates, settings.seed, settings.device, bar.update
            )
        with replacing(file) as partial:
            partial.write_bytes(network.as_onnx())
        estimate = onnx_estimator(file, vision, experiment.spec.observation)
        errors = length(estimate(unseen.image, unseen.known) - unseen.truth)
        median, worst = np.quantile(errors, [0.5, 0.95]).tolist()
        figures = {
            "format_version": _RESULT_VERSION,
            "images": len(data.image),
            "median_error": median,
            "error_95": worst,
        }
        write_json(out / "result.json", figures)
    summary = (
        f"On {held_out} images with unseen textures, {', '.join(vision.estimates)} is off by "
        f"{median:.3g} at the median, and by {worst:.3g} at the 95th percentile"
    )
    following = request.same_task_command(
        "evaluate", policy="base", **{"env.vision.estimator": file}
    )
    return Outcome(out, figures, summary, following)
