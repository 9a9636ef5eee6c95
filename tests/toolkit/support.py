"""Small models whose answers can be worked out by hand, and tasks on them."""

from dataclasses import dataclass

import numpy as np

from residual_rl.config.experiment import parse_terms
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.toolkit import ModelTask
from tests.support import seeds

# Three slides carry a 2 kg tool, whose ball of radius 0.01 starts 0.05 above a plate.
GANTRY = """
<mujoco>
  <option timestep="0.002" integrator="implicitfast"/>
  <default><joint range="-0.5 0.5"/><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <camera name="ceiling" pos="0 0 1"/>
    <body name="plate"><geom name="plate" type="box" size="0.3 0.3 0.01" pos="0 0 -0.01"
      contype="1" condim="1"/></body>
    <body name="carriage" pos="0 0 0.16" gravcomp="1">
      <joint name="across" type="slide" axis="1 0 0"/>
      <joint name="along" type="slide" axis="0 1 0"/>
      <joint name="up" type="slide" axis="0 0 1"/><geom size="0.02" mass="1"/>
      <body name="tool" gravcomp="1">
        <site name="wrist"/><site name="tip" pos="0.03 0 -0.1"/>
        <site name="pad" pos="0.03 0 -0.1" size="0.012"/>
        <geom name="ball" size="0.01" pos="0.03 0 -0.1" mass="2" conaffinity="1" condim="1"/>
        <body name="finger" gravcomp="1">
          <joint name="jaw" type="slide" axis="1 0 0" range="0 0.04"/>
          <geom size="0.005" mass="0.01"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="across" kp="3000" kv="190"/><position joint="along" kp="3000" kv="190"/>
    <position joint="up" kp="3000" kv="190"/><position joint="jaw" kp="100" kv="2"/>
  </actuator>
  <sensor>
    <force name="force" site="wrist"/><torque name="twist" site="wrist"/><gyro site="wrist"/>
    <accelerometer name="imu.acc" site="wrist"/><touch name="pad" site="pad"/>
    <jointactuatorfrc name="effort" joint="up"/><jointpos name="joint_position" joint="up"/>
  </sensor>
  <keyframe><key name="ready" qpos="0 0 0 0.01"/></keyframe>
</mujoco>
"""


def gantry(folder, *parts, **options):
    """Return a task on the gantry. Each of `parts` is a function that makes one."""
    (folder / "gantry.xml").write_text(GANTRY)

    @dataclass(frozen=True)
    class Gantry(ModelTask):
        def parts(self):
            return [make() for make in parts]

        def draw_goal(self, draws):
            return np.tile(self.goal, (len(draws.uniform("any")), 1))

        def reward_of(self, truth):
            return np.zeros(len(truth))

        def succeeded(self, truth):
            return np.zeros(len(truth), dtype=bool)

    Gantry.goal = options.pop("goal", [0, 0, 0.1])
    return Gantry(model=str(folder / "gantry.xml"), episode_seconds=20, **options)


def begun(task, terms=None, count=1):
    env = BatchEnv(task, parse_terms(terms), count, threads=1)
    env.reset(np.ones(count, dtype=bool), seeds(count))
    return env


def hold(env, steps, **groups):
    """Give the idle command, with these groups changed, for some steps."""
    command = np.tile(env.spec.idle_action, (env.count, 1))
    for name, values in groups.items():
        command[:, env.spec.action[name]] = values
    for _ in range(steps):
        outcome = env.step(command)
    return outcome
