"""A progress bar on a terminal, and elsewhere a log line now and then."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from threading import Event, Thread

LOG_SECONDS = 10.0

Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
"""Takes a title and a total, and gives the function that advances it."""

logger = logging.getLogger(__name__)


def no_progress(_title: str, _total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda _: None)


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives the function that advances it."""
    from rich.console import Console
    from rich.progress import Progress

    bar, over = Progress(console=Console(stderr=True), transient=True), Event()
    task = bar.add_task(title, total=total)

    def keep_logging() -> None:
        while not over.wait(LOG_SECONDS):
            logger.info("%s: %d%%", title, bar.tasks[0].percentage)

    with ExitStack() as stack:
        if bar.console.is_terminal:
            stack.enter_context(bar)
        else:
            # A thread does the logging, since a single step can take minutes.
            Thread(target=keep_logging, daemon=True).start()
            stack.callback(over.set)
        yield partial(bar.advance, task)
