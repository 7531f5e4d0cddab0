"""The PACS bridge's own work for a film, as its finished studies pile up: `python -m benchmarks.bridge_queue`.

The gateway and the destinations are stand-ins, so this times the queue and the making of the results.
"""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

from tests.kit.bench import Bench, exposure
from tests.kit.pacs import add_finished_studies

from lungate_gateway.pacs.queue import upkeep

SIZES = (10_000, 100_000, 1_000_000)
ROUNDS = 40


def one_film(bench: Bench, number: int) -> tuple[float, float]:
    """Clock and processor time from a film's arrival to its delivery, with a scrape and a look for expired records."""
    film = exposure(number, StudyInstanceUID=f"1.3.{number}", AccessionNumber=f"A{number}")
    clock, processor = time.perf_counter(), time.process_time()
    bench.send(film)
    list(bench.metrics.registry.collect())
    upkeep.expire(bench.queue, 0)
    return time.perf_counter() - clock, time.process_time() - processor


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        benches, times = {}, {size: [] for size in SIZES}
        for size in SIZES:
            benches[size] = bench = Bench(Path(folder) / str(size))
            bench.send(exposure(0, PatientID="first"))
            add_finished_studies(bench.queue, size)
            Path(f"{bench.queue.file}-journal").unlink()  # which a bridge never has to grow like this
        for number, size in itertools.product(range(1, ROUNDS + 1), SIZES):  # in turns, so that all meet the same load
            times[size].append(one_film(benches[size], number))
        print("| Finished studies | Size of the queue | Clock time | Processor time |\n|---|---|---|---|")
        for size, bench in benches.items():
            clock, processor = (1000 * statistics.median(each) for each in zip(*times[size], strict=True))
            print(
                f"| {size:,} | {bench.queue.file.stat().st_size / 1e6:,.0f} MB | {clock:.0f} ms | {processor:.0f} ms |"
            )


if __name__ == "__main__":
    main()
