"""Checkpoints of the whole training state."""

import glob
import re
import shutil
import tempfile
from pathlib import Path

import jax
import orbax.checkpoint as ocp
from jax.sharding import Sharding

from dcjax.errors import InputError
from dcjax.methods.stage import State
from dcjax.models.migration import from_version_1
from dcjax.networks.base import Tree

_BYTES_PER_ARRAY = 2048  # For its name, shape and sharding.


def _check_room(folder: Path, state: State) -> None:
    """Reports a full disk once, where Orbax would print a traceback for each array."""
    needed = sum(leaf.nbytes + _BYTES_PER_ARRAY for leaf in jax.tree.leaves(state))
    total, _, free = shutil.disk_usage(folder)
    if total and free < needed:  # Some network file systems report no size.
        raise OSError(f"the disk is full: {needed / 1e6:.1f} MB needed, {free / 1e6:.1f} free")


def _by_path(tree: Tree) -> dict[str, jax.Array]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in leaves}


def _complete_merge(folder: Path) -> None:
    """Repairs what 0.3.0 saved under a path with brackets, where Orbax skipped its last step."""
    parts = list(folder.glob("ocdbt.process_*"))
    if len(parts) == 1 and not (folder / "manifest.ocdbt").exists():
        shutil.copytree(parts[0] / "d", folder / "d", dirs_exist_ok=True)
        shutil.copy(parts[0] / "manifest.ocdbt", folder)


class Checkpoints:
    """Keeps a run's two newest checkpoints, and ignores one that a crash left half written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, cleanup_tmp_directories=True, enable_async_checkpointing=False
        )
        path, self._links = folder.resolve(), None
        if glob.escape(str(path)) != str(path):
            # Orbax reads its folder's path as a glob pattern, so it gets a plainly named link.
            path.mkdir(exist_ok=True)
            self._links = tempfile.TemporaryDirectory()
            (link := Path(self._links.name) / "checkpoints").symlink_to(path, True)
            path = link
        handler = ocp.StandardCheckpointHandler()
        self._manager = ocp.CheckpointManager(path, options=options, item_handlers=handler)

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
                f"{self._folder}: cannot save step {step} ({cause}). Earlier ones are unharmed."
            ) from error

    def restore(self, shapes: State, sharding: Sharding) -> State:
        """Reads the newest checkpoint, of any format version, onto the present devices."""
        try:
            _complete_merge(self._folder / str(self.newest) / "default")
            target = jax.tree.map(
                lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding),
                self._manager.item_metadata(self.newest).tree,
            )
            stored = self._manager.restore(self.newest, args=ocp.args.StandardRestore(target))
            # A run that changed releases has checkpoints with either set of names.
            arrays, wanted = _by_path(stored) | _by_path(from_version_1(stored)), _by_path(shapes)
            for name, leaf in wanted.items():
                if name not in arrays or arrays[name].shape != leaf.shape:
                    raise ValueError(f"it has no {name} of shape {leaf.shape}")
            return jax.tree.unflatten(jax.tree.structure(shapes), [arrays[name] for name in wanted])
        except Exception as error:  # Orbax passes on whatever its storage layers raise.
            raise InputError(
                f"{self._folder / str(self.newest)}: cannot be read ({str(error)[:200]}). "
                "Move it away to resume from the checkpoint before it."
            ) from error

    def close(self) -> None:
        self._manager.close()
        if self._links:
            self._links.cleanup()
