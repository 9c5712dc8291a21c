import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage
from jax import lax

from dcjax.networks import attention
from dcjax.networks.losses import absolute
from dcjax.networks.published.guidenet import filter_locally
from dcjax.networks.published.propagation import sampler
from dcjax.ops.convolution import convolve, convolve_transposed
from dcjax.ops.normalisation import batch_norm
from dcjax.ops.resampling import depth_to_space, space_to_depth, upsample
from dcjax.ops.windows import Window

AXES = "NHWC", "HWIO", "NHWC"
WINDOWS = [
    Window((3, 3)),
    Window((3, 3), 2),
    Window((1, 1), 2),
    Window((2, 2), 2),
    Window((5, 5)),
    Window((5, 5), 3),
    Window((3, 1), 1, 4),
    Window((1, 3), 1, 16),
    Window((3, 3), 2, 2),
]


def assert_same_with_gradients(ours, theirs, *arguments):
    def everything(function):
        output, backward = jax.vjp(function, *arguments)
        return output, *backward(
            jnp.sin(jnp.arange(output.size, dtype=float)).reshape(output.shape)
        )

    with jax.default_matmul_precision("highest"):
        results = jax.jit(lambda: (everything(ours), everything(theirs)))()
    for got, expected in zip(*results, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("window", "size", "channels"),
    [
        *((window, size, (3, 5)) for window in WINDOWS for size in ((7, 10), (96, 161))),
        *((window, (7, 10), (5, 3)) for window in WINDOWS[4:8]),
        (Window((3, 3)), (13, 18), (64, 128)),  # Winograd's.
    ],
    ids=str,
)
def test_convolution_equals_xla(window, size, channels, rng):
    def plain(x, kernel):
        steps, gaps = (window.stride,) * 2, (window.dilation,) * 2
        return lax.conv_general_dilated(x, kernel, steps, window.padding, None, gaps, AXES)

    x, kernel = rng.normal(size=(2, *size, channels[0])), rng.normal(size=(*window.size, *channels))
    assert_same_with_gradients(
        lambda x, k: convolve(x, k, window), plain, *map(np.float32, (x, kernel))
    )


@pytest.mark.parametrize(("size", "padding"), [(3, (1, 2)), (2, (1, 1))])
def test_transposed_convolution_equals_xla(size, padding, rng):
    assert_same_with_gradients(
        lambda x, k: convolve_transposed(x, k, Window((size, size), 2)),
        lambda x, k: lax.conv_transpose(x, k, (2, 2), [padding] * 2, transpose_kernel=True),
        np.float32(rng.normal(size=(2, 5, 6, 3))),
        np.float32(rng.normal(size=(size, size, 4, 3))),
    )


@pytest.mark.parametrize(
    ("platform", "rewritten"), [("cpu", True), ("cuda", False), ("tpu", False)]
)
def test_only_the_cpu_gets_the_rewritten_gradient(platform, rewritten):
    rewritten &= jax.device_count() == 1
    gradient = jax.jit(jax.grad(lambda k, x: convolve(x, k, Window((3, 3))).sum()))
    traced = gradient.trace(jnp.ones((3, 3, 2, 2)), jnp.ones((1, 8, 64, 2)))
    assert (
        "stablehlo.while" in traced.lower(lowering_platforms=(platform,)).as_text()
    ) == rewritten


@pytest.mark.parametrize("align_corners", [True, False])
@pytest.mark.parametrize("shape", [(1, 1), (5, 7)])
@pytest.mark.parametrize("factor", [2, 4])
def test_upsample_is_bilinear(align_corners, shape, factor, rng):
    x = rng.normal(size=shape)
    expected = scipy.ndimage.zoom(x, factor, order=1, mode="nearest", grid_mode=not align_corners)
    np.testing.assert_allclose(
        upsample(x[None], factor, align_corners=align_corners)[0], expected, atol=1e-5
    )


def test_batch_norm_equals_linens(rng):
    class Both(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            return batch_norm(x, "a", train), nn.BatchNorm(not train, momentum=0.9, name="b")(x)

    x = np.float32(rng.normal(3, 2, (2, 5, 6, 3)))
    variables = Both().init(jax.random.key(0), x, True)
    variables["params"] = {key: {"scale": x[0, 0, 0], "bias": x[0, 0, 1]} for key in "ab"}
    for train in (True, False):
        outputs, variables = Both().apply(variables, x, train, mutable=True)
        np.testing.assert_allclose(*outputs, atol=1e-4)
    np.testing.assert_allclose(*(jax.tree.leaves(variables["batch_stats"][k]) for k in "ab"), 1e-5)


def test_space_to_depth_round_trip(rng):
    x = rng.normal(size=(2, 8, 12, 3))
    cells = space_to_depth(x, 4)
    np.testing.assert_array_equal(cells[1, 1, 2], x[1, 4:8, 8:12].ravel())
    np.testing.assert_array_equal(depth_to_space(cells, 4), x)


def test_attention_in_blocks_equals_eq_8(rng, monkeypatch):
    monkeypatch.setattr(attention, "_QUERIES_AT_ONCE", 4)
    q, k, v = np.float32(rng.normal(size=(3, 2, 11, 2, 4)))
    shares = jax.nn.softmax(np.einsum("nqhc,nkhc->nhqk", q, k) / 2)
    expected = np.einsum("nhqk,nkhc->nqhc", shares, v)
    np.testing.assert_allclose(attention.attend(q, k, v), expected, atol=1e-5)


@pytest.mark.skipif(not attention.has_fused_attention(), reason="needs an NVIDIA GPU")
def test_fused_attention_equals_the_plain(rng):
    q, k, v = jnp.float32(jnp.bfloat16(rng.normal(size=(3, 2, 77, 3, 64))))
    fused = attention.attend(*map(jnp.bfloat16, (q, k, v)))
    np.testing.assert_allclose(np.float32(fused), attention.attend(q, k, v), atol=0.03)


def test_sampler_is_bilinear_with_zeros_outside(rng):
    image, offsets = rng.normal(size=(5, 6)), rng.normal(0, 3, (5, 6, 4, 2))
    places = np.indices((5, 6))[..., None] + np.moveaxis(offsets, -1, 0)
    expected = scipy.ndimage.map_coordinates(image, places, order=1, mode="grid-constant")
    got = sampler(jnp.asarray(offsets[None]))(jnp.asarray(image[None]))
    np.testing.assert_allclose(got[0], expected, atol=1e-5)


def test_local_filter_equals_a_loop(rng):
    x, kernels = rng.normal(size=(1, 4, 5, 2)), rng.normal(size=(1, 4, 5, 18))
    padded, got = np.pad(x[0], [(1, 1), (1, 1), (0, 0)]), np.asarray(filter_locally(x, kernels))
    for i, j, c in np.ndindex(4, 5, 2):
        expected = padded[i : i + 3, j : j + 3, c].ravel() @ kernels[0, i, j, c::2]
        assert got[0, i, j, c] == pytest.approx(expected, abs=1e-5)


def test_absolute_has_no_gradient_at_a_tie():
    assert [float(jax.grad(absolute)(x)) for x in (-2.0, 0.0, 2.0)] == [-1, 0, 1]
