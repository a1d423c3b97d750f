"""Compile every configuration of every kernel for one architecture, as in `python compile_kernels.py 80`.

It needs no GPU. The configurations are those that the kernels' own wrappers launch, for each number type and each
class of width.
"""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from kmeanspp.gpu_kernels import codes, exact, launch, scoring, sums

SHARED_BYTES = 99 * 1024  # The least that a program may use on any card from Ampere on.
POINTEES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64", "int32": "i32", "int64": "i64"}
COUNT, CPU = 40, torch.device("cpu")


def launch_everything(width, dtype):
    plain = launch.ones(COUNT, CPU)
    rows, centers = launch.Rows(torch.zeros(COUNT, width, dtype=dtype), plain), torch.zeros(3, width).double()
    row_codes, center_codes = codes.blank_codes(COUNT, width, CPU), codes.blank_codes(scoring.SLOTS, width, CPU)
    labels, costs = torch.zeros(COUNT, dtype=torch.int32), torch.zeros(COUNT).double()
    for runners_up in None, labels:
        _, ceilings = scoring.best_two(row_codes, center_codes, 3, runners_up)
    scoring.settle(rows, row_codes, center_codes, centers, labels[:3], torch.arange(5), ceilings, labels)
    scoring.mark(row_codes, center_codes, 3, costs.float())
    exact.measure(rows, centers, labels)
    exact.gains(rows, centers, labels, costs, plain)
    exact.lower(rows, centers, labels, 0, costs)
    sums.Grouping(labels, 3).sums(rows, plain)


def describe(kernel, arguments, options):
    """The source that Triton would compile for a launch, with the same specialisations."""
    signature, constants, attributes = {}, {}, {}
    for place, (parameter, value) in enumerate(zip(kernel.params, arguments, strict=False)):
        special = not parameter.do_not_specialize
        if isinstance(value, torch.Tensor):
            kind, aligned = "*" + POINTEES[str(value.dtype).removeprefix("torch.")], True
        elif isinstance(value, float):
            kind, aligned = "fp32", False
        else:
            kind, aligned = "constexpr" if special and value == 1 else "i32", special and value % 16 == 0
        signature[parameter.name] = kind
        if kind == "constexpr":
            constants[parameter.name] = value
        if aligned:
            attributes[(place,)] = [["tt.divisibility", 16]]
    for parameter in kernel.params[len(arguments) :]:
        signature[parameter.name], constants[parameter.name] = "constexpr", options.pop(parameter.name)
    return signature, constants, attributes, options


def main(architecture):
    launches = {}

    def record(kernel, grid):
        def run(*arguments, **options):
            description = describe(kernel, arguments, options)
            launches[kernel.__name__, repr(description)] = kernel, *description

        return run

    triton.JITFunction.__getitem__ = record
    for dtype in torch.float16, torch.bfloat16, torch.float32, torch.float64:
        for width in 1, 9, 64, 128, 768:
            launch_everything(width, dtype)
    for (name, description), (kernel, *source, options) in launches.items():
        compiled = triton.compile(ASTSource(kernel, *source), GPUTarget("cuda", architecture, 32), options)
        assert compiled.asm["cubin"], (name, description)
        assert compiled.metadata.shared <= SHARED_BYTES, (name, description, compiled.metadata.shared)
        assert ("mma" in compiled.asm["ptx"]) == (kernel.fn.__module__ == scoring.__name__), (name, description)
    print(f"sm_{architecture}: compiled {len(launches)} configurations of {len(dict(list(launches)))} kernels")


if __name__ == "__main__":
    main(int(sys.argv[1]))
