"""How much work pays for threads, in vector instructions.

A schedule compares a fixed amount with these. An open one stays in the IR, and each call does so.
"""

# Starting the threads and waiting for them takes about a microsecond.
MIN_PARALLEL_WORK = 8192
# Some tens of microseconds. A shorter kernel gains more by keeping each thread on its own data.
MIN_BALANCED_WORK = 1 << 17
