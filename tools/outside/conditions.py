"""Benchmark conditions whose controllers other people wrote.

A condition says what the task and its success are, and holds no training setting.

    pip install --no-deps --ignore-requires-python -r tools/outside/requirements.txt
    RESIDUAL_RL_PROJECT=tools/outside python -m residual_rl.train \\
        $(python tools/outside/conditions.py lander)
"""

import argparse
from pathlib import Path

PROJECT = Path(__file__).resolve().parent  # the value of RESIDUAL_RL_PROJECT

_LANDER = (
    "+env=gym env.id=LunarLander-v3 env.base=lander.py:control env.objective=success "
    "env.success_return=200 +env.options.continuous=true +env.options.enable_wind=true"
)
_DELAY = "+randomization.action_delay={parameter:action_delay,distribution:integer,low:0,high:4}"
_SAWYER = (
    "+env=gym env.id=sawyer:{0}-v3 env.base=sawyer.py:{0}Policy.get_action "
    "env.objective=success env.success_at=any"
)
_FROM_A_FILE = ("+env=gym", "env.episode_steps=500")
CONDITIONS = {
    "lander": _LANDER.split(),
    "lander_delay": [*_LANDER.split(), _DELAY],
    # Twice the default bound, to show what that bound costs.
    "lander_delay_wide": [*_LANDER.split(), _DELAY, "+env.bounds.action=1.0"],
    "peg": _SAWYER.format("Peg").split(),
    "soccer": _SAWYER.format("Soccer").split(),
    "shelf_place": _SAWYER.format("ShelfPlace").split(),
    "sweep_into": _SAWYER.format("SweepInto").split(),
    "biped": ["+env=gym", "env.id=BipedalWalker-v3", "env.base=biped.py:Gait.step_heuristic"],
    "cartpole": [*_FROM_A_FILE, "env.id=cartpole.py:make", "env.base=cartpole.py:SwingUp"],
    "quadrotor": [
        *_FROM_A_FILE,
        "env.id=quadrotor.py:Landing",
        "env.base=quadrotor.py:Pilot",
        "env.objective=success",
    ],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print a condition's arguments for any command.")
    parser.add_argument("name", choices=CONDITIONS)
    print(*CONDITIONS[parser.parse_args().name])
