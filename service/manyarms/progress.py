"""A progress bar on a terminal, and elsewhere a log line now and then."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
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

    console = Console(stderr=True)
    if not console.is_terminal:
        with _logged(title, total) as advance:
            yield advance
        return
    with Progress(console=console, transient=True) as progress:
        yield partial(progress.advance, progress.add_task(title, total=total))


@contextmanager
def _logged(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """A thread does the logging, since a single step can take minutes."""
    done, over = 0, Event()

    def advance(count: int) -> None:
        nonlocal done
        done += count

    def keep_logging() -> None:
        while not over.wait(LOG_SECONDS):
            logger.info("%s: %d%%", title, min(100 * done // max(total, 1), 100))

    Thread(target=keep_logging, daemon=True).start()
    try:
        yield advance
    finally:
        over.set()
