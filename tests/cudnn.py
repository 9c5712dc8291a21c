"""Lets a machine without a GPU trace and lower the attention that a GPU gets."""

from jax._src.cudnn import fused_attention_stablehlo as cudnn

from dcjax.ops import attention


def pretend_ampere(monkeypatch):
    """Answers JAX's questions about the device. Its rules for cuDNN's shapes stay in force."""
    monkeypatch.setattr(attention, "has_fused_attention", lambda: True)
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91000)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda wanted: float(wanted) <= 8)
    monkeypatch.setattr(cudnn, "is_cuda_compute_capability_equal", lambda wanted: wanted == "8.0")
