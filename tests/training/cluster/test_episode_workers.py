"""A cluster's episode workers, on a stand-in for Ray that runs each call at once, by pickles."""

import pickle
import types

import numpy as np

from residual_rl.analysis.scoring import score
from residual_rl.analysis.workers import shared_player
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.training.cluster import workers
from residual_rl.training.cluster.placement import OnCluster
from tests.support import experiment, seeds


class Died(Exception):
    pass


class Actor:
    def __init__(self, host):
        self.host, self.call = host, types.SimpleNamespace(remote=self._call)

    def _call(self, *arguments):
        if self.host is None:
            return Died()
        return pickle.loads(pickle.dumps(self.host.call(*pickle.loads(pickle.dumps(arguments)))))


class StandIn:
    exceptions = types.SimpleNamespace(
        GetTimeoutError=TimeoutError, RayTaskError=ChildProcessError, RayError=Died
    )

    def __init__(self):
        self.actors = []

    def remote(self, kind):
        def start(*arguments):
            self.actors.append(Actor(kind(*arguments)))
            return self.actors[-1]

        return types.SimpleNamespace(options=lambda **_: types.SimpleNamespace(remote=start))

    def get(self, answer, timeout=None):
        if isinstance(answer, Died):
            raise answer
        return answer

    def kill(self, actor):
        actor.host = None


def test_samplers_play_every_episode_of_a_score_though_they_die(monkeypatch):
    ray, one = StandIn(), experiment("gym", {}, id="Pendulum-v1", episode_steps=3)
    base = one.base_controller_spec()
    alone = score(one.simulate(64, "gymnasium", 1), base, None, seeds(64))
    monkeypatch.setattr(workers, "_ray", lambda: ray)
    monkeypatch.setattr(shared_player, "play_rows", None)  # nothing may be played here
    with OnCluster(workers.ClusterSettings(samplers=2)).pool as pool:
        player = SharedPlayer(one, 64, "gymnasium", 1, pool)
        for _ in range(2):
            np.testing.assert_array_equal(
                score(player, base, None, seeds(64)).returns, alone.returns
            )
            for actor in ray.actors:
                ray.kill(actor)
    assert len(ray.actors) > 2
