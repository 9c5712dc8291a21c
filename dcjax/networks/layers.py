"""Layers and padding for building a network of your own."""

from dcjax.ops.convolution import Conv
from dcjax.ops.normalisation import batch_norm
from dcjax.ops.resampling import max_pool, pad_inputs, upsample

__all__ = ["Conv", "batch_norm", "max_pool", "pad_inputs", "upsample"]
