"""onnxruntime gives what torch does, for each kind of actor and any size of batch."""

import numpy as np
import onnx
import pytest
import torch

from residual_rl.learn.networks.onnx_export import actor_as_onnx
from residual_rl.storage.bundle import onnx_session
from tests.manual import ROOT
from tests.support import run_config

KINDS = {
    "plain": {"algo_settings": {"layer_norm": True}},
    "gru": {"algo_settings": {"recurrent": "gru"}},
    "lstm": {"algo_settings": {"recurrent": "lstm"}},
    "discrete": {"algo": "dqn"},
    "random": {"algo": "random"},
    "pixels": {"env": "biased_push", "pixels": True},
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_exported_actor_agrees_with_torch_and_names_no_local_path(kind):
    config, random = run_config(**KINDS[kind]), np.random.default_rng(0)
    torch.manual_seed(0)
    actor = config.untrained_actor(config.controller_spec())
    torch.nn.init.normal_(actor.head.weight, std=0.3)
    network = actor_as_onnx(actor)
    model, session = onnx.load_from_string(network), onnx_session(network)
    assert str(ROOT).encode() not in network and b"site-packages" not in network
    assert (model.opset_import[0].version, model.ir_version) == (17, 8)
    for batch in (1, 300):
        given = {
            one.name: random.uniform(
                -1, 255 if one.name == "image" else 1, (batch, *one.shape[1:])
            ).astype(np.float32)
            for one in session.get_inputs()
        }
        expected = actor.act(np.hstack([part.reshape(batch, -1) for part in given.values()]))
        assert expected.std() > 0.01 or batch == 1
        np.testing.assert_allclose(np.hstack(session.run(None, given)), expected, atol=1e-4)
