"""Waiting for conditions, so that no test sleeps for a guessed time."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# Seconds. Only a failing test waits this long, so it suits a crowded machine.
PATIENCE = 30.0


def eventually(check: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Polls `check` until it returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
    return value


class Inbox(Generic[T]):
    """What another thread received, in order. Reading moves a cursor and removes nothing."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._items: list[T] = []
        self._cursor = 0
        self._changed = threading.Condition()

    def put(self, item: T) -> None:
        with self._changed:
            self._items.append(item)
            self._changed.notify_all()

    @property
    def all(self) -> list[T]:
        """Everything so far, read or not."""
        with self._changed:
            return list(self._items)

    def next(self, timeout: float = PATIENCE) -> T:
        with self._changed:
            if not self._changed.wait_for(lambda: self._cursor < len(self._items), timeout):
                latest = f"{self._items[-3:]!r:.2000}"
                raise TimeoutError(f"nothing more on {self._name}; the latest were {latest}")
            self._cursor += 1
            return self._items[self._cursor - 1]

    def take(self, count: int, timeout: float = PATIENCE) -> list[T]:
        return [self.next(timeout) for _ in range(count)]

    def until(self, is_last: Callable[[T], bool], timeout: float = PATIENCE) -> list[T]:
        """Reads up to and including the first item that `is_last` accepts."""
        items = [self.next(timeout)]
        while not is_last(items[-1]):
            items.append(self.next(timeout))
        return items


class Gate:
    """Holds a scripted answer back until the test opens it. Left shut, it is a stall."""

    def __init__(self) -> None:
        self._opened = threading.Event()

    def open(self) -> None:
        self._opened.set()

    def wait(self) -> None:
        self._opened.wait()
