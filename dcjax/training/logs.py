"""A run's record: `metrics.jsonl` and the same numbers for TensorBoard."""

import json
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter

from dcjax.errors import InputError
from dcjax.evaluation.yardsticks import YARDSTICKS
from dcjax.files import write_atomically, writing
from dcjax.training.hosts import is_first

Record = dict[str, Any]


class Log:
    """Lines of {"step", "stage", "kind", ...}, where kind is "train", "eval" or "proxy".

    Lines after `resume_step` are dropped, as the steps that wrote them will run again.
    """

    def __init__(self, workdir: Path, resume_step: int) -> None:
        self._path = workdir / "metrics.jsonl"
        # What follows the last newline is empty, or a line cut off by a crash.
        lines = (
            self._path.read_bytes().split(b"\n")[:-1] if resume_step and self._path.exists() else []
        )
        try:
            lines = [line for line in lines if json.loads(line)["step"] <= resume_step]
        except (ValueError, KeyError) as error:
            raise InputError(f"{self._path}: a line is damaged ({error})") from error
        self.records: list[Record] = [json.loads(line) for line in lines]
        if is_first():
            write_atomically(self._path, b"".join(line + b"\n" for line in lines))
        board = str(workdir / "tensorboard")
        self._board = SummaryWriter(board, purge_step=resume_step + 1, write_to_disk=is_first())

    def write(self, step: int, stage: str, kind: str, values: dict[str, float]) -> None:
        self.records.append({"step": step, "stage": stage, "kind": kind, **values})
        if not is_first():
            return
        with writing(self._path), self._path.open("a") as file:
            file.write(json.dumps(self.records[-1]) + "\n")
        group = stage if kind == "train" else kind + f"_{stage}" * (stage in YARDSTICKS)
        for name, value in values.items():
            self._board.add_scalar(f"{group}/{name}", value, step)

    def close(self) -> None:
        self._board.close()
