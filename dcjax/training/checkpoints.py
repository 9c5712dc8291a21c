"""Checkpoints of the whole training state."""

import re
import shutil
from pathlib import Path

import jax
import orbax.checkpoint as ocp
from jax.sharding import Sharding

from dcjax.errors import InputError
from dcjax.methods.stage import State

_BYTES_PER_ARRAY = 2048  # For its name, shape and sharding.


def _check_room(folder: Path, state: State) -> None:
    """Orbax would tell of a full disk with a traceback for each array."""
    needed = sum(leaf.nbytes + _BYTES_PER_ARRAY for leaf in jax.tree.leaves(state))
    total, _, free = shutil.disk_usage(folder)
    if total and free < needed:  # Some network file systems report no size.
        raise OSError(f"the disk is full: {needed / 1e6:.1f} MB needed, {free / 1e6:.1f} free")


class Checkpoints:
    """Keeps the two newest. One that was being written when a run died is never seen."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, cleanup_tmp_directories=True, enable_async_checkpointing=False
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    @property
    def newest(self) -> int:
        """The step of the newest checkpoint, or 0."""
        return self._manager.latest_step() or 0

    def save(self, state: State) -> None:
        if (step := int(state.step)) <= self.newest:
            return
        try:
            _check_room(self._folder, state)
            self._manager.save(step, args=ocp.args.StandardSave(state))
        except (OSError, ValueError) as error:  # Its storage layer raises the second.
            cause = re.sub(r" \[.*", "", str(error), flags=re.DOTALL)[-200:]
            raise InputError(
                f"{self._folder}: cannot save step {step} ({cause}). Earlier checkpoints are good."
            ) from error

    def restore(self, shapes: State, sharding: Sharding) -> State:
        """Reads the newest onto today's devices, whichever it was saved from."""
        target = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), shapes
        )
        try:
            return self._manager.restore(self.newest, args=ocp.args.StandardRestore(target))
        except Exception as error:  # Orbax passes on whatever its storage layers raise.
            raise InputError(
                f"{self._folder / str(self.newest)}: cannot be read ({str(error)[:200]}). "
                "Move it away to resume from the checkpoint before it."
            ) from error

    def close(self) -> None:
        self._manager.close()
