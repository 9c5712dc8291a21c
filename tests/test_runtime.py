"""What is kept from one process for the next."""

import jax
import numpy as np
import pytest

from dcjax.inference import traces


@pytest.fixture
def cache(compilation_cache, tmp_path):
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield tmp_path / "traces"
    jax.config.update("jax_compilation_cache_dir", compilation_cache)


def test_a_trace_is_kept_until_it_is_damaged_or_anything_changes(cache, monkeypatch):
    def result(factor, what="a", x=(1.0,)):
        x = np.float32(x)
        return traces.remembered(lambda x: factor * x, what, x)(x)[0]

    assert (result(2), result(3)) == (2, 2)
    (path,) = cache.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert (result(4), result(5, what="b"), result(6, x=(1, 1))) == (4, 5, 6)
    monkeypatch.setattr(traces, "_CODE", b"edited")
    assert result(7) == 7
