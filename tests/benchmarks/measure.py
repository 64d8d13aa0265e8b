"""Run a command, and print its seconds and its peak KiB.

Linux starts a child's peak at its parent's, so the parent has to be a small process like this one.
"""

import resource
import subprocess
import sys
import time

started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
