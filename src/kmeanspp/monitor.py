"""What a fit shows while it runs: lines on standard output if verbose, and a bar on standard error."""

from types import TracebackType
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


class Monitor:
    """A context manager: the bar, if wanted, shows from the first `advance` until the exit."""

    def __init__(self, verbose: int = 0, progress: bool = False) -> None:
        self.verbose, self._wanted = bool(verbose), progress
        self.stepwise = self.verbose  # Whether it must hear of every iteration.
        self._bar: tuple[Progress, TaskID] | None = None
        self._stage = ""

    def say(self, line: str) -> None:
        if self.verbose:
            print(line)

    def advance(self, stage: str, done: int, total: int | None) -> None:
        if not self._wanted:
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

            columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
            console = Console(stderr=True)
            bar = Progress(*columns, console=console, transient=console.is_terminal, redirect_stdout=False)
            bar.start()
            self._bar = bar, bar.add_task(stage, total=total)
        elif stage != self._stage:
            bar, task = self._bar
            bar.remove_task(task)
            self._bar = bar, bar.add_task(stage, total=total)
        self._stage = stage
        self._bar[0].update(self._bar[1], completed=done)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._bar is not None:
            self._bar[0].stop()


QUIET = Monitor()
