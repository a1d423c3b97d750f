import csv
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from kmeanspp.cli import run
from kmeanspp.files.messages import Notes
from kmeanspp.files.reading import read_tables
from kmeanspp.files.table import ReadOptions
from kmeanspp.prepare.source import Source


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def penguins():
    return str(Path(__file__).parents[2] / "examples" / "penguins.csv")


@pytest.fixture
def save():
    """Write text or bytes to a file, and return its name."""

    def save(content, name="data.csv"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return save


@pytest.fixture
def read(save):
    """Save the content, and read it as the command would."""

    def read(content, name="data.csv", **options):
        notes = Notes()
        table = read_tables([save(content, name)], ReadOptions(**options), notes)
        return Source(table, notes, options.get("decimal"))

    return read


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def command(capsys):
    """Run the command in this process."""

    def command(*arguments):
        status = run([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return command


@pytest.fixture
def rows_of():
    """The rows of a CSV file, by Python's own reader."""

    def rows_of(path):
        with Path(path).open(encoding="utf-8", newline="") as stream:
            return list(csv.DictReader(stream))

    return rows_of
