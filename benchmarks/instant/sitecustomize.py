"""With this folder on PYTHONPATH, a gateway's decoders and workers remember their answers, and so need no cores.

A batch still takes as long as on a GPU. The gateway's own process does all that it always does, at a rate that would
otherwise need a large server.
"""

import pickle
import sys
import time

BATCH_SECONDS = 0.008  # what an H100 took for 16 films


def remembering(function, key_of):
    known = {}

    def remembered(*arguments, **options):
        key = key_of(*arguments)
        if key not in known:
            known[key] = function(*arguments, **options)
        return known[key]

    return remembered


def patch_decoder():
    from lungate.imaging import decode

    decode.decode = remembering(decode.decode, lambda file: file[-4096:])


def patch_worker():
    from lungate.inference.lockstep import Lockstep
    from lungate_gateway.service.worker import Worker

    examine = Worker.examine
    examine_one = remembering(
        lambda *each: pickle.dumps(examine(*each)[0]), lambda _, key, films: films[0].image[9000:9999]
    )

    def examine_slowly(worker, key, films):
        time.sleep(BATCH_SECONDS)
        return [pickle.loads(examine_one(worker, key, [film])) for film in films]  # each a copy of its own, as in life

    Lockstep.wants_batches, Worker.examine = True, examine_slowly


if "lungate.imaging.worker" in sys.orig_argv:
    patch_decoder()
elif any("lungate_gateway.service.worker" in argument for argument in sys.orig_argv):
    patch_worker()
