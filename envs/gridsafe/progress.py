"""Progress on standard error: a live bar in a terminal, and an occasional plain line in a log."""

import time
from collections.abc import Callable
from typing import ClassVar, Self

from rich import progress
from rich.console import Console

_SECONDS_BETWEEN_LINES = 20


class Progress:
    # Each is told the title of any bar that moves, and the share that is done.
    listeners: ClassVar[list[Callable[[str, float], None]]] = []

    def __init__(self, title: str, total: float, done: float = 0, shown: bool = True) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            disable=not (shown and self._console.is_terminal),
            speed_estimate_period=3600,
        )
        self._task = self._bar.add_task(title, total=total, completed=int(done), status="")
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def update(self, done: float, status: str = "") -> None:
        self._bar.update(self._task, completed=done, status=status)
        (task,) = self._bar.tasks
        for listener in self.listeners:
            listener(task.description, task.percentage / 100)
        if not self._console.is_terminal and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self.say(f"{task.description} {task.percentage:.0f}% {status}".rstrip())

    def advance(self, amount: float, status: str = "") -> None:
        (task,) = self._bar.tasks
        self.update(task.completed + amount, status or task.fields["status"])

    def say(self, line: str) -> None:
        self._last_line = time.monotonic()
        self._console.print(line, soft_wrap=True)
