"""A decoder process. It reads files from shared memory and answers with pictures."""

import os
import resource
import signal
import sys
import warnings
from importlib import import_module
from multiprocessing.connection import Connection

from lungate.limits import DECODER_MEMORY, decoder_seconds
from lungate.machine import keep_freed_memory
from lungate.reasons import Refusal


def main(channel: Connection, memory: int, warm: bool) -> None:
    warnings.simplefilter("ignore")  # pydicom's quote the values that they warn of
    keep_freed_memory()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold the film
    import cv2

    from lungate.imaging.decode import decode

    cv2.setNumThreads(0)
    for reader in ("dicom", "raster") if warm else ():
        import_module(f"lungate.imaging.{reader}")
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (DECODER_MEMORY, DECODER_MEMORY))
    channel.send(None)
    while True:
        try:
            size, options = channel.recv()
        except EOFError:
            return
        # Left unhandled, this signal ends the process even inside a codec's endless loop.
        signal.setitimer(signal.ITIMER_PROF, decoder_seconds(size) + (0 if warm else 2))
        try:
            channel.send(decode(os.pread(memory, size, 0), **options))
        except Refusal as refusal:
            channel.send(refusal)
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), int(sys.argv[2]), sys.argv[3] == "warm")
