"""Each evaluation, in metrics.csv and for TensorBoard. Programs read the checkpoints instead."""

import contextlib
import csv
import io
import time
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from residual_rl.storage.files import write_text


def write_metrics(path: Path, rows: Sequence[Mapping[str, float]]) -> None:
    """Replace the CSV file by these rows. A figure that a row lacks is left empty."""
    text = io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: round(value, 6) for name, value in row.items()} for row in rows)
    write_text(path, text.getvalue())


class Board:
    """A run's TensorBoard events, in a new file in `folder`.

    It uses tensorboardX's record writer directly. `SummaryWriter` writes from a thread, in which a
    full disk goes unreported.
    """

    def __init__(self, folder: Path, first_step: int) -> None:
        folder.mkdir(exist_ok=True)
        # An absolute path, or the writer would take a folder named "s3:..." for a bucket.
        self._writer = RecordWriter(
            str(folder.absolute() / f"events.out.tfevents.{time.time():.6f}")
        )
        weakref.finalize(self, _close, self._writer)
        self._append(Event(file_version="brain.Event:2"))
        # This tells TensorBoard to forget whatever an interrupted run wrote from that step on.
        self._append(Event(step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def add(self, row: Mapping[str, float]) -> None:
        """Log one evaluation's figures at its `steps`."""
        values = [Summary.Value(tag=k, simple_value=v) for k, v in row.items() if k != "steps"]
        self._append(Event(step=int(row["steps"]), summary=Summary(value=values)))

    def _append(self, event: Event) -> None:
        event.wall_time = time.time()
        self._writer.write(event.SerializeToString())
        self._writer.flush()


def _close(writer: RecordWriter) -> None:
    with contextlib.suppress(OSError):  # `flush` has reported it
        writer.close()
