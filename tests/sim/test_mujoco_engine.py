import mujoco

from tests.support import experiment


def test_mujoco_reads_no_clock_once_there_is_an_engine():
    engine = experiment("reach").simulate(1, "mujoco", 1).engine
    data = mujoco.MjData(engine.model)
    mujoco.mj_step(engine.model, data, 10)
    timer = data.timer[mujoco.mjtTimer.mjTIMER_STEP]
    assert timer.number == 10 and timer.duration == 0
