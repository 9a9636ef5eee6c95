"""Clone a chunking policy for +env=so101 from demonstrations, as an owner would with ACT.

The demonstrator is the task's base with well-tuned parameters, on the fitted simulator. Like a
person at a leader arm, it watches the tip and corrects it in every step. Its commands get a
slowly varying noise, so that the demonstrations also show how to recover.
"""

from pathlib import Path

import numpy as np
import torch

from residual_rl.config.experiment import Experiment
from residual_rl.core.controller import Controller
from residual_rl.core.seeds import episode_seeds

FIELDS = [
    "joint_position",
    "joint_velocity",
    "desired_goal",
    "desired_velocity",
    "desired_acceleration",
]
DEMONSTRATOR = {"gain": 2.0, "integral_gain": 12.0, "damping_s": 0.02, "friction_rad": 0.03}
EPISODES = 200
ROWS = 15
UPDATES = 6000
WIDTH = 256
POLICY = f'''"""Returns the next {ROWS} joint targets, for a batch of observations."""

from pathlib import Path

import numpy as np


class Policy:
    def __init__(self):
        self.weights = dict(np.load(Path(__file__).with_name("weights.npz")))

    def __call__(self, observation):
        w = self.weights
        hidden = (np.hstack([observation[name] for name in {FIELDS}]) - w["mean"]) / w["spread"]
        for layer in "02":
            hidden = np.maximum(hidden @ w[f"{{layer}}.weight"].T + w[f"{{layer}}.bias"], 0)
        moves = 0.1 * (hidden @ w["4.weight"].T + w["4.bias"]).reshape(len(hidden), {ROWS}, -1)
        return observation["joint_position"][:, None] + moves
'''


def demonstrations(experiment: Experiment, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (steps, episodes, entries) observations, and the commands that were meant."""
    env = experiment.simulate(EPISODES, "mujoco", 1)
    random = np.random.default_rng(seed)
    env.reset(
        np.ones(EPISODES, dtype=bool), episode_seeds("tune", 1000 + seed, np.arange(EPISODES))
    )
    demonstrator = Controller(
        experiment.with_base_params(DEMONSTRATOR).base_controller_spec(), EPISODES
    )
    seen = []
    meant = []
    tremor = np.zeros((EPISODES, env.spec.action.size))
    for _ in range(env.spec.episode_steps):
        seen.append(env.observation)
        meant.append(demonstrator(env.observation).command)
        tremor = 0.9 * tremor + 0.004 * random.standard_normal(tremor.shape)
        env.step(meant[-1] + tremor)
    return np.array(seen), np.array(meant)


def clone(folder: Path, experiment: Experiment, seed: int) -> None:
    """Write policy.py and its weights into a folder, which then serves as a project."""
    seen, meant = demonstrations(experiment, seed)
    layout = experiment.spec.observation
    ahead = np.minimum(np.arange(len(meant))[:, None] + np.arange(ROWS), len(meant) - 1)
    moves = meant[ahead].swapaxes(1, 2) - seen[:, :, None, layout["joint_position"]]
    inputs = np.concatenate([seen[..., layout[name]] for name in FIELDS], axis=2)
    inputs = inputs.reshape(-1, inputs.shape[2])
    mean = inputs.mean(axis=0)
    spread = inputs.std(axis=0)
    x = torch.tensor((inputs - mean) / spread, dtype=torch.float32)
    y = torch.tensor(moves.reshape(len(x), -1) / 0.1, dtype=torch.float32)

    torch.manual_seed(seed)
    torch.set_num_threads(1)
    linear = torch.nn.Linear
    relu = torch.nn.ReLU()
    network = torch.nn.Sequential(
        linear(x.shape[1], WIDTH), relu, linear(WIDTH, WIDTH), relu, linear(WIDTH, y.shape[1])
    )
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, UPDATES)
    for rows in torch.randint(len(x), (UPDATES, 128)):
        optimizer.zero_grad()
        (network(x[rows]) - y[rows]).abs().mean().backward()
        optimizer.step()
        schedule.step()
    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: value.numpy() for name, value in network.state_dict().items()}
    np.savez(folder / "weights.npz", mean=mean, spread=spread, **weights)
    (folder / "policy.py").write_text(POLICY, encoding="utf-8")
