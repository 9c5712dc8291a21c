"""Files, data sets and the batches made from them. Nothing here imports JAX."""
