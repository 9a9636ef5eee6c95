"""When a guard fades the correction out, a controller that was judged alone drives."""

import shutil

import numpy as np
import pytest

from residual_rl import api
from residual_rl.config.experiment import open_bundle
from residual_rl.config.run import Run
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.controller import Controller
from residual_rl.deploy.fallback import Fallback
from tests.deploy.bench import ROOT, Obedient, edit_manifest, roll_out
from tests.support import experiment

STORED = ROOT / "tests/stored/v2"


def alone(controller_spec, params, steps):
    controller = Controller(controller_spec.adapted(Adaptation(params)), 1)
    return np.array([controller(np.array([step["observation"]])).command[0] for step in steps])


@pytest.mark.parametrize("retuned", [{"gain": 1.5}, None])
@pytest.mark.parametrize("guard", ["failed actor", "out of distribution"])
def test_the_retuned_base_drives_or_in_an_older_bundle_the_users(guard, retuned, tmp_path):
    def change(data):
        data["retuned_params"] = retuned
        if guard == "out of distribution":
            speed = experiment("reach").spec.observation["grip_velocity"].start
            data["experience"]["lowest"][speed] = data["experience"]["highest"][speed] = 9.0

    edit_manifest(bundle := shutil.copytree(STORED / "reach_bundle", tmp_path / "bundle"), change)
    actor = (lambda features: 1 / 0) if guard == "failed actor" else None
    steps = roll_out(bundle, Obedient(bundle), tmp_path, actor=actor)[5:]
    commands, shipped = [step["asked"] for step in steps], open_bundle(bundle)[0].controller_spec
    judged = alone(shipped, retuned or shipped.original_params, steps)
    np.testing.assert_allclose(commands, judged, atol=1e-9)
    assert np.abs(judged - alone(shipped, shipped.base_params, steps)).max() > 1e-3


def test_export_carries_the_retuned_bases_parameters(tmp_path):
    run = Run.open(STORED / "reach_predictor")
    bundle = api.export(run=run.path, episodes=2, threads=1, out=tmp_path / "bundle").path
    assert open_bundle(bundle)[0].manifest.retuned_params == run.config.record.rival is not None


def test_the_fallback_takes_over_in_the_phase_that_the_policy_has_reached():
    bundle = open_bundle(STORED / "reach_bundle")[0]
    given = experiment("pick_and_place").base_controller_spec()
    tuned = {name: 1.1 * value for name, value in given.base_params.items()}
    policy = Controller(given.adapted(Adaptation(tuned)), 1)
    policy.controller_spec.adaptation = bundle.controller_spec.adaptation  # it has a predictor
    fallback = Fallback(bundle, policy)
    layout = given.spec.observation
    holding = layout.pack(1, desired_goal=[0.0, 0.0, 0.2], finger_position=0.02)
    policy.base.phase[:] = max(given.base.phases)
    behind = fallback(holding, is_driving=True)
    carrying = fallback(holding, is_driving=False)
    assert carrying[0, 2] > 0.5 and not np.allclose(behind, carrying)
