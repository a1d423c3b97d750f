"""Find the GPU, and check that the input suits it. Nothing here ever falls back on the CPU."""

import re
from typing import Any

from scipy import sparse

from kmeanspp.datasets.source import Source
from kmeanspp.errors import UnavailableError
from kmeanspp.estimators.inputs import check_matrix, is_dask, is_tensor

_SHARE_OF_FREE = 0.7  # The rest is for the centres, their sums, and rows being converted.


def gpu_source(X: Any, name: str | None, spherical: bool, threads: int, room: int | None, limit: int) -> Source:
    """`room` is the device memory to use, by default most of what is free. `limit` is for the host's."""
    check_suitable(X)
    device = find_device(name, X)
    from kmeanspp.datasets.on_gpu import OnGpu

    if not is_tensor(X):
        X = check_matrix(X)
    elif X.ndim != 2 or not X.numel() or X.is_complex():
        raise ValueError(f"Expected a 2D tensor of real numbers, got one of shape {tuple(X.shape)} and type {X.dtype}.")
    return OnGpu(X, device, room or _free_bytes(device), spherical, threads, limit)


def check_suitable(X: Any) -> None:
    if sparse.issparse(X) or (is_tensor(X) and str(X.layout) != "torch.strided"):
        raise ValueError("The GPU takes dense rows only. Make X dense, or pass a SciPy matrix with device='cpu'.")
    if is_dask(X):
        raise ValueError("The GPU does not take Dask input. Use device='cpu', or pass an array or the path of a file.")


def find_device(name: str | None, X: Any) -> Any:
    if name is not None and not re.fullmatch(r"cuda(:\d+)?", name):
        raise ValueError(f"device={name!r} is unknown. Give 'cpu', 'cuda', or one GPU, as in 'cuda:1'.")
    try:
        import torch
        import triton  # noqa: F401
    except ImportError as error:
        message = "device='cuda' needs PyTorch and Triton. Run pip install 'kmeanspp[gpu]', or use device='cpu'."
        raise UnavailableError(message) from error
    if not torch.cuda.is_available():
        raise UnavailableError(
            "device='cuda' needs an NVIDIA GPU, and PyTorch finds none. Check that nvidia-smi lists one and that "
            "PyTorch is a CUDA build, or use device='cpu'."
        )
    index = torch.device(name or "cuda").index
    if index is None:
        index = X.device.index if is_tensor(X) and X.is_cuda else torch.cuda.current_device()
    if index >= torch.cuda.device_count():
        raise ValueError(f"There is no {name}: the last GPU is cuda:{torch.cuda.device_count() - 1}.")
    if torch.cuda.get_device_capability(index) < (8, 0):
        raise UnavailableError("device='cuda' needs compute capability 8.0 (Ampere) or later. Use device='cpu'.")
    return torch.device("cuda", index)


def _free_bytes(device: Any) -> int:
    import torch

    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(_SHARE_OF_FREE * (torch.cuda.mem_get_info(device)[0] + cached))
