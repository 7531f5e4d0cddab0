"""Progress bars, on standard error and only for a person."""

import sys
from collections.abc import Iterable


def track[T](items: Iterable[T], description: str, total: int, *, done: int = 0, show: bool = True) -> Iterable[T]:
    if not (show and sys.stderr.isatty() and total > 1):
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(description, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)
