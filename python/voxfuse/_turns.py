"""Calls into the library take turns, as each uses all cores. So do a fork and the exit."""

import atexit
import os
import threading

from ._errors import Error


class Turn:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.is_exiting = False
        self.serving: set[int] = set()  # threads for which the one that has the turn is waiting

    def get(self) -> threading.RLock:
        """For `with`, which takes a bare lock in a way that Ctrl-C cannot interrupt."""
        if self.serving and threading.get_ident() in self.serving:
            raise Error("stream", "an array that is being streamed cannot call voxfuse itself")
        return self._lock

    def before_fork(self) -> None:
        if threading.get_ident() not in self.serving:
            self._lock.acquire()

    def after_fork_in_parent(self) -> None:
        if threading.get_ident() not in self.serving:
            self._lock.release()

    def after_fork_in_child(self) -> None:
        self._lock, self.serving = threading.RLock(), set()

    def take_for_good(self) -> None:
        """Python ends a daemon thread as it takes the GIL, which C++ code does not survive."""
        self.is_exiting = True
        self._lock.acquire()


turn = Turn()
os.register_at_fork(
    before=turn.before_fork,
    after_in_parent=turn.after_fork_in_parent,
    after_in_child=turn.after_fork_in_child,
)
atexit.register(turn.take_for_good)
