"""The labels of a study's variants."""

from residual_rl.analysis.grouping import group, variant_settings
from residual_rl.config.composition import compose
from residual_rl.config.project import Project
from residual_rl.config.run import Run
from residual_rl.config.run_config import with_task_defaults


def test_a_variant_bears_the_name_of_the_config_that_it_was_trained_with(tmp_path):
    runs = []
    for name, changes in (("sac", {}), ("rlpd", {}), ("rlpd", {"n_step": 5}), ("ppo", {})):
        request = compose(
            "train", {"env": "push", "algo": {"name": name, **changes}}, Project(None)
        )
        left_out = ("out", "resume", "cluster", "base_params")
        config = {key: value for key, value in request.config.items() if key not in left_out}
        runs.append(Run(tmp_path, with_task_defaults(config, request.typed)))
    labels = list(group([variant_settings(run) for run in runs], "algo.name"))
    assert labels == ["sac", "rlpd algo.n_step=3", "rlpd algo.n_step=5", "ppo"]
