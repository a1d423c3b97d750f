"""Triton only: tensors in, tensors out. Only the GPU back end imports this."""
