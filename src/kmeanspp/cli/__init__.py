"""The command. Nothing heavy is imported until the arguments have been understood."""

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from kmeanspp.cli.app import app
from kmeanspp.errors import UnavailableError
from kmeanspp.files.messages import printable


def main() -> NoReturn:
    """Run the command on the process's arguments, and exit."""
    # A run makes little garbage, and collecting among the libraries' objects takes a fifth of a short one.
    gc.disable()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run the command and return its exit status. A mistake gets one line on standard error."""
    try:
        return int(app(list(arguments) or ["--help"], "kmeanspp", standalone_mode=False, obj=list(arguments)) or 0)
    except typer.TyperException as error:
        return _fail(f"{error.format_message().rstrip('.')}. See --help.".replace("?.", "?"), status=2)
    except typer.Abort:
        return 130
    except OSError as error:
        if "Broken pipe" in str(error):  # the reader, such as head, has had enough. Polars gives no error number.
            return 1
        remedy = "Check the name." if isinstance(error, FileNotFoundError | IsADirectoryError) else ""
        return _fail(f"{error.filename}: {error.strerror}. {remedy}" if error.filename else str(error))
    except MemoryError:
        return _fail("There is not enough memory. Use fewer rows, columns or clusters.")
    except (ValueError, UnavailableError) as error:
        return _fail(str(error))


def _fail(message: str, status: int = 1) -> int:
    print("Error:", printable(message).strip(), file=sys.stderr)
    return status
