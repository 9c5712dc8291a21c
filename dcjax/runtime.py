"""Settings of the compiler and the process that change speed, and no result."""

import contextlib
import ctypes
import importlib.util
import os
import platform
from pathlib import Path

import jax

_CACHE_BYTES = 2_000_000_000
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def compiler_options() -> dict[str, str]:
    on_cpu = {
        # The order of operations that needs least memory is mostly also the fastest.
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
        # That pass would remove the barriers of `materialize` before loops are fused.
        "xla_disable_hlo_passes": "cse_barrier_expander",
    }
    return on_cpu if jax.default_backend() == "cpu" else {}


def cache_folder() -> str | None:
    """Where JAX keeps compiled programs, if it does."""
    settings = jax.config.values
    return (
        settings["jax_compilation_cache_dir"] if settings["jax_enable_compilation_cache"] else None
    )


def _cache_compilations() -> None:
    """Keeps compiled programs in the user's cache folder, unless JAX has been given another."""
    if cache_folder() or not jax.config.values["jax_enable_compilation_cache"]:
        return
    with contextlib.suppress(OSError, RuntimeError):  # Without a writable home there is no cache.
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dcjax"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)


def _keep_freed_memory() -> None:
    """Has glibc reuse freed memory. XLA allocates anew in each call, at a page fault per 4 kB."""
    # Asking JAX for its devices would start the threads whose memory this is for.
    has_plugin = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    if platform.libc_ver()[0] == "glibc" and not has_plugin:
        for option, value in (_MMAP_MAX, 0), (_TRIM_THRESHOLD, -1), (_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)


def prepare_process() -> None:
    """What the commands do first. It holds for the whole process, so no library call does it."""
    _keep_freed_memory()
    _cache_compilations()
