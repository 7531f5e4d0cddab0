"""JPEG Lossless through nvImageCodec beside libjpeg: whether they agree bit for bit, and how fast each is.

It needs an NVIDIA GPU and the extra gpu-decoding. It exits with 1 if any image or refusal differs.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import click
import imagecodecs
import numpy as np
from pydicom import uid
from tests.kit import forms

from lungate.imaging import gpu, jpeg
from lungate.imaging.pool import Decoders
from lungate.machine import cores
from lungate.results.reasons import Refusal


def use(device):
    os.environ[gpu.VARIABLE] = device
    gpu.gpu_decoder.cache_clear()


def outcome(stream):
    try:
        return jpeg.decode(stream, jpeg.read_header(stream), rgb=False).values
    except Refusal as refusal:
        return refusal.reason


def streams(film):
    def encode(pixels, bits, predictor=1):
        return bytes(imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=predictor, bitspersample=bits))

    whole, noise = encode(film, 12), np.random.default_rng(0).integers(0, 2**16, (501, 333), np.uint16)
    return {
        "12 bits": whole,
        "10 bits": encode(film >> 2, 10),
        "16 bits": encode(film << 4 | film >> 8, 16),
        "16-bit noise, odd sides": encode(noise, 16),
        "Predictor 6": encode(film, 12, 6),
        "Cut in half": whole[: len(whole) // 2] + whole[-2:],
        "Cut by 1%": whole[: len(whole) * 99 // 100] + whole[-2:],
    }


def agree(film):
    cases = streams(film)
    use("cpu")
    expected = {name: outcome(stream) for name, stream in cases.items()}
    use("cuda")
    same = {name: np.array_equal(outcome(stream), expected[name]) for name, stream in cases.items()}
    print("| Stream | Decoded by | Same as libjpeg |\n|---|---|---|")
    for name, stream in cases.items():
        on_gpu = jpeg._decode_on_gpu(stream, jpeg.read_header(stream)) is not None
        print(f"| {name} | {'GPU' if on_gpu else 'processor'} | {'yes' if same[name] else 'NO'} |", flush=True)
    return all(same.values())


def timed(device, file, processes, seconds):
    """Through real decoder processes, from a DICOM file to the small grey image, which it returns."""
    use(device)
    with Decoders(processes) as decoders, ThreadPoolExecutor(processes) as threads:
        decoders.wait_ready()
        image, *_ = threads.map(decoders.decode, [file] * 2 * processes)
        started = time.perf_counter()

        def caller(_):
            films = 0
            while time.perf_counter() < started + seconds:
                decoders.decode(file)
                films += 1
            return films

        films = sum(threads.map(caller, range(processes)))
        print(f"| {device} | {processes} | {films / (time.perf_counter() - started):.1f} |", flush=True)
    return image.pixels


@click.command(help=__doc__)
@click.option("--seconds", default=3.0, help="For each device and number of processes.")
def main(seconds):
    # No real film is needed: only the noise, which is a detector's, decides how hard the codec works.
    down, across = np.mgrid[-1:1:300j, -1:1:250j]
    film = forms.enlarge(np.cos(5 * across) * np.cos(2 * down) + across, (3000, 2500))
    passed = agree(film)
    print("\n| Device | Decoder processes | Films/s |\n|---|---|---|")
    file, counts = forms.dicom(film, uid.JPEGLosslessSV1), sorted({1, min(4, cores()), cores()})
    images = [timed(device, file, count, seconds) for count in counts for device in ("cpu", "cuda")]
    passed &= all(np.array_equal(image, images[0]) for image in images)
    print("\nAll agree." if passed else "\nThey DIFFER.")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
