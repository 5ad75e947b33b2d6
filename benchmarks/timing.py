"""The one way in which everything is timed. peers.R does the same."""

import statistics
import time


def timed(call):
    """The median seconds of calls repeated for about a second, after one to warm up, and the last result.

    A first call of over two seconds stands as it is.
    """
    times = []
    while len(times) < 2 or (sum(times[1:]) < 1 and len(times) < 200):
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
        if times[0] > 2 and len(times) == 1:
            return times[0], result
    return statistics.median(times[1:]), result
