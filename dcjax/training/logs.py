"""A run's record: `metrics.jsonl` and the same numbers for TensorBoard."""

import contextlib
import json
import time
from pathlib import Path
from typing import Any

from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog

from dcjax.errors import InputError
from dcjax.io.files import write_atomically, writing
from dcjax.models.baselines import BASELINES
from dcjax.training.hosts import is_first

Record = dict[str, Any]
_FILE = "metrics.jsonl"


class _Board:
    """Writes TensorBoard's events directly, as `SummaryWriter`'s thread dies on a full disk."""

    def __init__(self, folder: Path, resume_step: int) -> None:
        self._folder = folder
        with writing(folder):
            folder.mkdir(exist_ok=True)
            self._file = EventsWriter(str(folder.resolve() / "events"))
        # TensorBoard forgets what earlier files hold from this step on.
        self._add(resume_step + 1, session_log=SessionLog(status=SessionLog.START))

    def _add(self, step: int, **content: Any) -> None:
        with writing(self._folder):
            self._file.write_event(Event(wall_time=time.time(), step=step, **content))
            self._file.flush()

    def write(self, step: int, scalars: dict[str, float]) -> None:
        values = [summary.scalar(name, value).value[0] for name, value in scalars.items()]
        self._add(step, summary={"value": values})

    def close(self) -> None:
        with contextlib.suppress(OSError):  # Anything unwritten has been reported.
            self._file.close()


def read_records(workdir: Path) -> list[Record]:
    """The lines of a run's log, of which there are none if the file is missing."""
    path = workdir / _FILE
    # What follows the last newline is empty, or a line cut off by a crash.
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [{"step": int(record["step"])} | record for record in map(json.loads, lines)]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: a line is damaged ({error})") from error


class Log:
    """Lines of {"step", "stage", "kind", ...}, where kind is "train", "eval" or "proxy".

    Lines after `resume_step` are dropped, as the steps that wrote them will run again.
    """

    def __init__(self, workdir: Path, resume_step: int) -> None:
        self._path = workdir / _FILE
        earlier = read_records(workdir) if resume_step else []
        self.records = [record for record in earlier if record["step"] <= resume_step]
        self._board = _Board(workdir / "tensorboard", resume_step) if is_first() else None
        if self._board:
            write_atomically(
                self._path, "".join(f"{json.dumps(x)}\n" for x in self.records).encode()
            )

    def write(self, step: int, stage: str, kind: str, values: dict[str, float]) -> None:
        self.records.append({"step": step, "stage": stage, "kind": kind, **values})
        if not self._board:
            return
        with writing(self._path), self._path.open("a") as file:
            file.write(json.dumps(self.records[-1]) + "\n")
        group = stage if kind == "train" else kind + f"_{stage}" * (stage in BASELINES)
        self._board.write(step, {f"{group}/{name}": value for name, value in values.items()})

    def close(self) -> None:
        if self._board:
            self._board.close()
