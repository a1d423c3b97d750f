"""Compile every configuration of every kernel for one architecture, as in `python compile_kernels.py 80`.

It needs no GPU. The configurations are those that the kernels' own wrappers launch, for each number type and each
class of width, with and without their optional arguments.
"""

import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from kmeanspp.gpu_kernels import bounds, captures, centers, codes, exact, scoring, sums
from kmeanspp.gpu_kernels.launch import Rows

SHARED_BYTES = 99 * 1024  # The least that a program may use on any card from Ampere on.
COUNT, CPU = 40, torch.device("cpu")
CASES = [
    (1, torch.float32, True),
    (9, torch.float64, False),
    (30, torch.bfloat16, True),
    (64, torch.float32, False),
    (128, torch.float16, False),
    (768, torch.float16, True),
]


def launch_everything(width, dtype, optional):
    amounts, labels, numbers = torch.zeros(COUNT).double(), torch.zeros(COUNT).int(), torch.arange(COUNT)
    weights, listed = (amounts, labels) if optional else (None, None)
    rows, positions = Rows(torch.zeros(COUNT, width, dtype=dtype), weights, width), torch.zeros(3, width).double()
    row_codes = codes.encode(rows, amounts, centers=False)
    center_codes = codes.encode(Rows.plain(positions), amounts, centers=True, listed=listed)
    kept, marks = bounds.Bounds.empty(COUNT, CPU), torch.zeros(COUNT, 1).int()
    doubts, _ = bounds.loosen(kept, amounts.float(), 2.0, 1.0)
    scoring.best_two(row_codes, listed, center_codes, 3, kept, doubts, runners_up=listed)
    scoring.best_two(row_codes, labels, center_codes, 3, kept, doubts, movers=numbers)
    scoring.mark(row_codes, listed, center_codes, 3, kept.upper, marks)
    exact.settle(rows, labels, positions, labels, marks, labels, listed)
    exact.measure(rows, positions, labels, listed)
    sums.Grouping(labels, 3).sums(rows, weights)
    centers.move(positions, listed, positions, amounts, weights, True, False)
    lists = captures.Captures(numbers, amounts, numbers)
    captures.gains(lists, amounts, weights)
    captures.lower(lists, 0, amounts)


def main(architecture):
    target, compiled = GPUTarget("cuda", architecture, 32), {}
    driver = {"get_current_device": lambda: 0, "get_current_stream": lambda _: 0, "get_current_target": lambda: target}
    triton.runtime.driver.set_active(SimpleNamespace(**driver))

    def compile_only(kernel, grid):
        def run(*arguments, **options):
            binary = kernel.warmup(*arguments, grid=grid, **options)
            assert binary.asm["cubin"], kernel
            assert binary.metadata.shared <= SHARED_BYTES, (kernel, options, binary.metadata.shared)
            assert ("mma" in binary.asm["ptx"]) == (kernel.fn.__module__ == scoring.__name__), (kernel, options)
            compiled[binary.hash] = kernel.__name__

        return run

    triton.JITFunction.__getitem__ = compile_only
    for case in CASES:
        launch_everything(*case)
    print(f"sm_{architecture}: compiled {len(compiled)} configurations of {len(set(compiled.values()))} kernels")


if __name__ == "__main__":
    main(int(sys.argv[1]))
