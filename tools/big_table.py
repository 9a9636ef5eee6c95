"""Times the reading of a long CSV log, in a process of its own. Usage: big_table.py [ROWS]"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from residual_rl.data.formats.csv_file import read_csv

JOINTS = 7
PARTS = ("joint_position", "joint_velocity", "command.position")
# For each kind of log: the format of a number, and that of the seven numbers of a part.
KINDS = {
    "6 decimals, and a column of text": ("%.6f", "{}"),
    "19 digits, as numpy.savetxt writes": ("%.18e", "{}"),
    "6 decimals, in lists": ("%.6f", '"[{}]"'),
}


def write(path: Path, rows: int, number: str, part: str) -> None:
    """Write the log of an arm at 500 Hz. Its readings repeat every thousand rows."""
    names = PARTS if "[" in part else [f"{one}.{j}" for one in PARTS for j in range(JOINTS)]
    template = ",".join([part.format(",".join([number] * JOINTS))] * len(PARTS))
    readings = np.random.default_rng(0).normal(size=(1000, JOINTS * len(PARTS)))
    cells = [template % tuple(row) for row in readings]
    with path.open("w") as file:
        file.write(",".join(["time", *names, "state"]) + "\n")
        for row in range(rows):
            file.write(f"{number % (row / 500)},{cells[row % 1000]},moving\n")


def read(path: Path) -> None:
    """Print the processor time and the peak memory of reading a table."""
    began = time.process_time()
    channels = read_csv(path)
    seconds = time.process_time() - began
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    size = f"{len(channels[0].values):,} x {len(channels)}, {path.stat().st_size / 1e6:.0f} MB"
    print(f"{size}: {seconds:.1f} s, {peak_mb:.0f} MB of memory")


if __name__ == "__main__":
    given = sys.argv[1] if len(sys.argv) > 1 else "500000"
    if not given.isdigit():
        read(Path(given))
        sys.exit()
    with tempfile.TemporaryDirectory() as folder:
        for kind, formats in KINDS.items():
            write(Path(folder, "log.csv"), int(given), *formats)
            print(kind, end=": ", flush=True)
            subprocess.run([sys.executable, __file__, Path(folder, "log.csv")], check=True)
