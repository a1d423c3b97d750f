"""From a path or standard input to bytes, and from bytes to UTF-8."""

import gzip
import io
import sys
import zlib
from pathlib import Path

import chardet

from kmeanspp.files.limits import check_unpacked_size
from kmeanspp.files.messages import InputError, Notes

STANDARD_STREAM = "-"
GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 2**24


def display_name(path: str) -> str:
    return "standard input" if path == STANDARD_STREAM else path


def extension(path: str) -> str:
    """The extension that names the format, in lower case and without any .gz."""
    return Path(path.lower().removesuffix(".gz")).suffix


def read_bytes(path: str) -> bytes:
    """The content of a file, unpacked if it is gzipped."""
    data = sys.stdin.buffer.read() if path == STANDARD_STREAM else Path(path).read_bytes()
    return _unpack(data, display_name(path)) if data.startswith(GZIP_MAGIC) else data


def _unpack(data: bytes, name: str) -> bytes:
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    try:
        with gzip.open(packed) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                unpacked.write(chunk)
                check_unpacked_size(name, packed.tell(), unpacked.tell())
    except (OSError, EOFError, zlib.error) as error:
        raise damaged_gzip(name) from error
    return unpacked.getvalue()


def damaged_gzip(name: str) -> InputError:
    return InputError(f"{name} is a damaged or incomplete gzip file. Download or compress it again.")


def find_encoding(data: bytes, name: str, given: str | None, notes: Notes, max_bytes: int | None = None) -> str:
    """The encoding given, or the one that chardet names from all the bytes or the first `max_bytes`."""
    if given is not None:
        return given
    found = chardet.detect(data, max_bytes=max_bytes or len(data) or 1, prefer_superset=False)["encoding"]
    if found is None:
        raise InputError(f"{name} is not text, a workbook, Parquet or .npy. Save it as CSV, or give --encoding.")
    if found == "ascii":  # which UTF-8 includes, and the rest of a large file may need
        return "utf-8"
    if not found.lower().startswith("utf"):
        notes.add(f"Read {name} as {found} text.", "--encoding")
    return found


def to_utf8(data: bytes, name: str, encoding: str | None, notes: Notes) -> bytes:
    """Text in any encoding as UTF-8 with no byte-order mark."""
    used = find_encoding(data, name, encoding, notes)
    try:
        return data.decode(used).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{name}, line {line} is not {used} text. Name its encoding with --encoding.") from error
