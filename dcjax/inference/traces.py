"""Keeps traced programs beside JAX's compiled ones: tracing takes longer than loading both."""

import contextlib
import hashlib
import importlib.metadata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from dcjax.errors import InputError
from dcjax.files import write_atomically
from dcjax.runtime import cache_folder

_KEPT = 64
_SETTINGS = "jax_default_matmul_precision", "jax_enable_x64"


def _digest() -> bytes:
    """Changes with anything that could change what is traced."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    versions = (importlib.metadata.version(name).encode() for name in ("jax", "jaxlib", "flax"))
    return hashlib.sha256(b"".join([*sources, *versions])).digest()


_CODE = _digest()  # Now, as the files may change while this process runs.


def remembered(function: Callable[..., Any], what: str, *arguments: Any) -> Callable[..., Any]:
    """`function` for arguments of these shapes, from the compilation cache if there is one.

    `what` must tell it apart from all other functions of this package.
    """
    if not (cache := cache_folder()) or "://" in cache:
        return function
    from jax import export

    shapes = jax.tree.map(lambda x: (x.shape, str(x.dtype)), arguments)
    settings = jax.default_backend(), [jax.config.values[name] for name in _SETTINGS]
    name = hashlib.sha256(_CODE + repr((what, shapes, settings)).encode()).hexdigest()
    path = Path(cache) / "traces" / name
    with contextlib.suppress(OSError):
        digest, content = (stored := path.read_bytes())[:32], stored[32:]
        if hashlib.sha256(content).digest() == digest:
            return export.deserialize(bytearray(content)).call
    content = bytes(export.export(jax.jit(function))(*arguments).serialize())
    with contextlib.suppress(InputError, OSError):  # A cache that cannot be written is no fault.
        write_atomically(path, hashlib.sha256(content).digest() + content, parents=True)
        for old in sorted(path.parent.iterdir(), key=lambda p: p.stat().st_mtime)[:-_KEPT]:
            old.unlink()
    # What the next process will read, so that it finds this compilation too.
    return export.deserialize(bytearray(content)).call
