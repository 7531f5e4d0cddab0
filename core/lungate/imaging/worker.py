"""A decoder process. It reads files from shared memory and leaves their grey images there."""

import hashlib
import mmap
import pickle
import resource
import signal
import sys
import warnings
from multiprocessing.connection import Connection

from lungate.limits import DECODER_MEMORY, decoder_seconds
from lungate.machine import keep_freed_memory
from lungate.results.reasons import Refusal


def main(channel: Connection, memory: mmap.mmap) -> None:
    warnings.simplefilter("ignore")  # pydicom's quote the values that they warn of
    keep_freed_memory(up_to=112 * 2**20)  # enough for the largest real film, and not for what a huge one leaves
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold the film
    import cv2

    from lungate.imaging.decode import decode

    cv2.setNumThreads(0)
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (DECODER_MEMORY, DECODER_MEMORY))
    channel.send(None)
    while True:
        try:
            size, options, wants_sha256 = channel.recv()
        except EOFError:
            return
        # Left unhandled, this signal ends the process even inside a codec's endless loop.
        signal.setitimer(signal.ITIMER_PROF, decoder_seconds(size))
        file = memoryview(memory)[:size].toreadonly()
        sha256 = hashlib.sha256(file).hexdigest() if wants_sha256 else ""
        try:
            image = decode(file, **options)
        except Refusal as refusal:
            channel.send((refusal, refusal.study_uid, sha256))
        else:
            pickled = pickle.dumps(image, pickle.HIGHEST_PROTOCOL)
            memory[: len(pickled)] = pickled
            channel.send((len(pickled), image.tags.study_uid, sha256))
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), mmap.mmap(int(sys.argv[2]), 0))
