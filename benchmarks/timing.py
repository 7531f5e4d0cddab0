"""Timing a server under a number of callers."""

import time

import numpy as np
from tests.kit.load import Load
from tests.kit.processes import DECODER, WORKER


def measure(servers, send, files, callers, seconds):
    """Callers stop starting calls after `seconds`. Every call counts, and so does the time that the last one takes."""
    peak = 0
    with Load(send, files, callers, seconds=seconds) as load:
        while load.running:
            time.sleep(0.2 if not peak else 1)  # seldom, because reading memory maps takes the cores being measured
            peak = max(peak, sum(server.megabytes() for server in servers))
    assert not load.failures, load.failures[0]
    waits = [1000 * (call.ended - call.started) for call in load.calls]
    elapsed = max(call.ended for call in load.calls) - min(call.started for call in load.calls)
    return {
        "films_per_second": round(len(waits) / elapsed, 2),
        "p50_ms": round(np.percentile(waits, 50)),
        "p99_ms": round(np.percentile(waits, 99)),
        "peak_mb": round(peak),
        "calls": len(waits),
    }


def processor_seconds(gateway):
    """Of its own process, of its decoders, and of its workers."""
    groups = gateway.family()[:1], gateway.children(DECODER), gateway.children(WORKER)
    return [sum(sum(member.cpu_times()[:2]) for member in group) for group in groups]
