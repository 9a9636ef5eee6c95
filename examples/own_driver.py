"""Run a policy through a driver of your own. Put your vendor's calls in `read` and `write`."""

from pathlib import Path

from residual_rl import Reading, Robot, api


class PretendArm(Robot):
    """Three joints that are wherever they were last told to be."""

    inputs = outputs = dict.fromkeys(["position.pan", "position.shoulder", "position.elbow"], "rad")
    fastest_hz = 100

    def __init__(self, angles):
        self.angles = dict(zip(self.inputs, angles, strict=True))

    def read(self):
        return Reading(dict(self.angles), age_s=0.0)  # say how old a real reading is

    def write(self, command):
        self.angles.update(command)
        return command  # what was really sent


arm = api.new(out="my_arm", model=Path(__file__).with_name("arm.urdf"))
bundle = api.export(run=api.train(env="my_arm", project=arm, progress=True))

# In shadow mode the base drives, and the residual is only logged. Then come "ramp" and "ab".
robot = PretendArm([joint.start for joint in bundle.rig.joints])
print(api.rollout(bundle=bundle, robot=robot, mode="shadow", episodes=2, operator=False))
