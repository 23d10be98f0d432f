"""The time and pauses, in a class so that tests can replace them."""

import random
import time


class Clock:
    def now(self) -> int:
        """Milliseconds since the epoch."""
        return time.time_ns() // 1_000_000

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def back_off(self, failures: int) -> None:
        """Pause for a random time, which grows with the failures so far up to 0.4 s."""
        self.sleep(random.uniform(0, min(0.4, 0.005 * 2**failures)))
