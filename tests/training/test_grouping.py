from residual_rl.analysis.grouping import group, task_settings
from tests.support import experiment


def test_variants_are_named_by_what_sets_them_apart():
    usual = {"algo": {"name": "ppo"}, "history": 3, "symmetry": True, "randomization": {"a": 1}}
    changes = [{}, {}, {"history": 0}, {"symmetry": False}, {"randomization": {}}]
    settings = [{**usual, **change} for change in [*changes, {"algo": {"name": "td3", "rate": 1}}]]
    assert group(settings, "algo.name") == {
        "ppo": [0, 1],
        "ppo history=0": [2],
        "ppo symmetry=false": [3],
        "ppo randomization=none": [4],
        "td3": [5],
    }


def test_another_handle_or_randomization_is_another_task_but_another_reward_is_not():
    experiments = [
        experiment("door"),
        experiment("door", handle="round"),
        experiment(),
        experiment(reward="sparse"),
        experiment("push", {}),
    ]
    groups = group([task_settings(one, "mujoco") for one in experiments], "env.name")
    assert list(groups.values()) == [[0], [1], [2, 3], [4]]
    assert {"door env.handle=round", "push randomization=none"} < set(groups)


def test_one_randomized_variant_beside_an_unrandomized_one_keeps_its_plain_name():
    settings = [{"algo": {"name": "ppo"}, "randomization": terms} for terms in ({"a": 1}, {})]
    assert list(group(settings, "algo.name")) == ["ppo", "ppo randomization=none"]
