"""The sizes past which input is refused."""

from kmeanspp.files.messages import InputError

MAX_COLUMNS = 50_000
MAX_CELLS = 2_000_000_000
MAX_SHEET_CELLS = 200_000_000
MAX_CELL_BYTES = 1_000_000
MAX_CLUSTERS = 100_000
MAX_UNPACKED_BYTES = 8 * 2**30
# Real tables unpack to 3 to 30 times their size. A small file may exceed the ratio: it does no harm.
MAX_UNPACKED_RATIO = 200
HARMLESS_BYTES = 256 * 2**20


def check_shape(name: str, n_rows: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. Check that each row is a line."
        )
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(f"{name} has {n_rows * n_columns:,} cells, and the limit is {MAX_CELLS:,}. Use a part of it.")


def check_unpacked_size(name: str, packed: int, unpacked: int) -> None:
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB. Use a part of it.")
    check_unpacked_ratio(name, packed, unpacked)


def check_unpacked_ratio(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(HARMLESS_BYTES, MAX_UNPACKED_RATIO * packed):
        raise InputError(
            f"{name} unpacks to more than the limit of {MAX_UNPACKED_RATIO} times its size. "
            "If you trust it, save it as an uncompressed CSV file."
        )


def cell_too_long(place: str) -> InputError:
    return InputError(f"{place}: a cell is longer than the limit of {MAX_CELL_BYTES:,} bytes. Shorten or split it.")
