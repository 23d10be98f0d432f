"""Run a command, then print its elapsed and CPU milliseconds, and its peak memory in bytes.

A process inherits the peak of the one that starts it, so a small one has to do that.
"""

import os
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
    elapsed = 1000 * (time.perf_counter() - began)
    cpu = 1000 * (usage.ru_utime + usage.ru_stime)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\n{elapsed} {cpu} {peak}", end="")
    sys.exit(os.waitstatus_to_exitcode(status))
