"""An audit and some runs that take turns, so that a seed decides how they interleave."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

_CALLS_PER_TURN = [0, 0, 0, 0, 1, 1, 2, 3, 6, 12]
_CALLS_DURING_A_SLOW_REPLY = [0, 0, 3, 12, 25, 25, math.inf]
_SECONDS_UNTIL_STUCK = 600


class Turns:
    """Each side stops before every call to the service or the provider. Only one side moves."""

    def __init__(self, random):
        self._random = random
        self._changed = threading.Condition()
        self._calls_left = math.inf
        """How many more calls the runs may make before the audit moves again."""
        self._runs_are_waiting = False
        self._runs_are_over = True
        self._audits_calls_left = 0
        """How many more calls the audit makes before the provider's reply reaches a run."""

    @contextmanager
    def beside(self, runs):
        """Call `runs` on another thread while the block audits. They end after the block."""

        def carry_out():
            try:
                self.before_runs_call()
                runs()
            finally:
                with self._changed:
                    self._runs_are_over = True
                    self._changed.notify_all()

        self._runs_are_over, self._calls_left, self._audits_calls_left = False, 0, 0
        with ThreadPoolExecutor(1) as pool:
            ended = pool.submit(carry_out)
            try:
                self._let_runs_make(self._random.randint(1, 16))
                yield
            finally:
                self._let_runs_make(math.inf)
            ended.result()

    def before_runs_call(self):
        with self._changed:
            while self._calls_left <= 0:
                self._runs_are_waiting = True
                self._changed.notify_all()
                assert self._changed.wait(_SECONDS_UNTIL_STUCK)
            self._calls_left -= 1

    def after_a_change_at_the_provider(self):
        """Until the run's next write, provider and records disagree. Make that last."""
        is_auditing = self._calls_left < math.inf
        if is_auditing and (calls := self._random.choice(_CALLS_DURING_A_SLOW_REPLY)):
            self._calls_left, self._audits_calls_left = 0, calls

    def before_audits_call(self):
        if self._audits_calls_left:
            self._audits_calls_left -= 1
        elif not self._runs_are_over:
            self._let_runs_make(self._random.choice(_CALLS_PER_TURN))

    def _let_runs_make(self, calls):
        with self._changed:
            self._calls_left, self._runs_are_waiting = calls, False
            self._changed.notify_all()
            assert self._changed.wait_for(
                lambda: self._runs_are_waiting or self._runs_are_over, _SECONDS_UNTIL_STUCK
            )
