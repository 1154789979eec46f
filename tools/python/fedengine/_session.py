"""Waits for the library on the caller's thread, where Ctrl-C and the caller's own code belong."""

import contextlib
import inspect
import logging
import queue
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from . import _core
from ._errors import Notice

T = TypeVar("T")
_log = logging.getLogger("fedengine")
_folder = Path(__file__).parent


def warn(message: str) -> None:
    """Gives a Notice, in the name of the line that called the package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and Path(frame.f_code.co_filename).parent == _folder:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, Notice, stacklevel=level)


class Session:
    """One call into the library, which works on a thread of its own."""

    # The library calls these, if they are set, and notice() and ended(), on that thread.
    goes_on: Callable[..., object] | None = None
    aggregate: Callable[..., object] | None = None

    def __init__(self) -> None:
        self.stop = _core.Stop()
        self.notes: list[str] = []
        self.failures: list[str] = []
        self.endings: list[dict[str, Any]] = []
        self._errands: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[object] = queue.SimpleQueue()

    def notice(self, line: str) -> None:
        self._errands.put(lambda: self._tell(line))

    def ended(self, **ending: Any) -> None:
        self.endings.append(ending)

    def on_caller(self, function: Callable[..., object]) -> Callable[..., object]:
        """`function`, for the library's thread. It gives None if the call is being abandoned."""

        def ask(*arguments: object) -> object:
            self._errands.put(lambda: self._answers.put(function(*arguments)))
            return self._answers.get()

        return ask

    def wait_for(self, work: Callable[[], T]) -> T:
        # Leaving the block waits for the thread, unless there is a second Ctrl-C.
        with ThreadPoolExecutor(1, "fedengine") as thread:
            try:
                outcome = thread.submit(work)
                outcome.add_done_callback(lambda _: self._errands.put(None))
                while (errand := self._next_errand()) is not None:
                    errand()
            except BaseException:
                self.stop.ask()
                self._answers.put(None)
                raise
        # They refer back to self, and that cycle would keep the results until a collection.
        self.goes_on = self.aggregate = None
        return outcome.result()

    def _next_errand(self) -> Callable[[], object] | None:
        while True:
            # A signal that another thread takes does not end a wait.
            with contextlib.suppress(queue.Empty):
                return self._errands.get(timeout=0.1)

    def _tell(self, line: str) -> None:
        kind, _, message = line.partition(": ")
        if kind == "Notice":
            warn(message)
        elif kind == "fedengine":  # A run's failure, which is raised unless it is one of many.
            self.failures.append(message)
        else:
            self.notes.append(line)
            _log.info(line)
