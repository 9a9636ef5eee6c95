"""Each evaluation, in metrics.csv and for TensorBoard. Programs read the checkpoints instead."""

import csv
import io
import struct
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from residual_rl.storage.files import write_text


def write_metrics(path: Path, rows: Sequence[Mapping[str, float]]) -> None:
    text = io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: round(value, 6) for name, value in row.items()} for row in rows)
    write_text(path, text.getvalue())


class Board:
    """TensorBoard's events. Its usual writer has a thread, in which a full disk goes unreported."""

    def __init__(self, folder: Path, first_step: int) -> None:
        folder.mkdir(exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        self._append(Event(file_version="brain.Event:2"))
        # This tells TensorBoard to forget whatever an interrupted run wrote from that step on.
        self._append(Event(step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def add(self, row: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=k, simple_value=v) for k, v in row.items() if k != "steps"]
        self._append(Event(step=int(row["steps"]), summary=Summary(value=values)))

    def _append(self, event: Event) -> None:
        event.wall_time = time.time()
        body = event.SerializeToString()
        with self._path.open("ab") as file:
            for part in (struct.pack("<Q", len(body)), body):
                file.write(part + struct.pack("<I", masked_crc32c(part)))
