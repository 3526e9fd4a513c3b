"""Runs a command, then prints its seconds and megabytes.

A small process of its own, since a child's peak memory starts at its parent's.
"""

import os
import sys
import time

started = time.perf_counter()
_, _, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\n{time.perf_counter() - started} {usage.ru_maxrss / (1024**2 if sys.platform == 'darwin' else 1024)}")
