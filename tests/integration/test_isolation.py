"""A damaged file costs one film, and no more."""

import asyncio
import os
import pickle
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pydicom import uid

from lungate import limits
from lungate.errors import BackendError
from lungate.imaging.decoder import Decoder
from lungate.imaging.pool import Decoders
from lungate.results.reasons import Outcome, Reason, Refusal
from lungate_gateway.service.decoding import LARGE_FILE, Decoding
from tests.kit import forms, mutations
from tests.kit.processes import until


def test_mutated_files_each_get_an_answer(client, film):
    """A share of what benchmarks/mutations.py runs."""
    files = mutations.originals()
    results = [client.screen(mutations.mutate(files, seed)) for seed in range(300)]
    assert {result.outcome for result in results} >= {Outcome.SCREENED, Outcome.ERROR}
    assert all(result.scores or result.reason for result in results)
    assert client.screen(film).scores


@pytest.fixture(params=["threads", "event loop", "event loop, large file"])
def decode_film(request, film):
    """A function that decodes a film on one decoder: `imaging.pool`'s, or the gateway's. It gives the image's shape."""
    if request.param == "threads":
        with Decoders(1) as decoders:
            yield lambda: decoders.decode(film).shape
        return

    def decode():
        image = runner.run(decoding.decode(file, {})).reply.image
        if isinstance(image, Refusal):
            raise image
        return pickle.loads(image).shape

    file = film + bytes(LARGE_FILE) if "large" in request.param else film
    with asyncio.Runner() as runner, Decoding(1) as decoding:
        runner.run(decoding.start())
        yield decode


def strike_during_decoding(monkeypatch, blows):
    """Each time that a decoder has been handed a film, and before it can answer, send it the next of these signals."""
    blows, start = list(blows), Decoder.start

    def struck(decoder, *arguments, **options):
        if blows:
            os.kill(decoder.process.pid, blows.pop(0))
        return start(decoder, *arguments, **options)

    monkeypatch.setattr(Decoder, "start", struck)


@pytest.mark.parametrize(("blow", "words"), [(signal.SIGSEGV, "crashed"), (signal.SIGPROF, "ran out of time")])
def test_a_decoder_that_dies_on_a_film_is_replaced(decode_film, blow, words, monkeypatch):
    strike_during_decoding(monkeypatch, [blow])
    with pytest.raises(Refusal, match=words) as refusal:
        decode_film()
    assert refusal.value.reason is Reason.DECODER_FAILED
    assert decode_film() == (700, 660)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_a_decoder_killed_or_stopped_from_outside_costs_no_film(decode_film, blow, monkeypatch):
    strike_during_decoding(monkeypatch, [blow])
    monkeypatch.setattr("lungate.imaging.decoder.decoder_seconds", lambda size: 0.1)
    assert decode_film() == (700, 660)


def test_two_decoders_killed_from_outside_are_our_fault_and_not_the_films(decode_film, monkeypatch):
    strike_during_decoding(monkeypatch, [signal.SIGKILL, signal.SIGKILL])
    with pytest.raises(BackendError, match="killed"):
        decode_film()
    assert decode_film() == (700, 660)


def test_the_image_of_a_caller_that_has_gone_never_goes_to_the_next(film, monkeypatch):
    async def main():
        with Decoding(1) as decoding:
            await decoding.start()
            first, start = asyncio.create_task(decoding.decode(film, {})), Decoder.start
            monkeypatch.setattr(Decoder, "start", lambda *given, **options: (first.cancel(), start(*given, **options)))
            await asyncio.wait([first])
            return (await decoding.decode(forms.png(forms.sample((128, 128))), {})).reply.image

    assert pickle.loads(asyncio.run(main())).shape == (128, 128)


def test_a_stuck_decoder_costs_no_film_and_holds_up_no_other(film, monkeypatch):
    with Decoders(2) as decoders, ThreadPoolExecutor(1) as thread:
        decoders.wait_ready()
        monkeypatch.setattr("lungate.imaging.decoder.decoder_seconds", lambda size: 0.1)
        os.kill(decoders._all[1].process.pid, signal.SIGSTOP)
        stuck = thread.submit(decoders.decode, film)
        until(lambda: decoders._idle.qsize() == 1)
        assert decoders.decode(film).shape == (700, 660)
        assert not stuck.done()
        assert stuck.result().shape == (700, 660)


def test_an_interrupted_films_answer_never_goes_to_the_next(film, monkeypatch):
    def interrupt(timeout):
        raise KeyboardInterrupt

    with Decoders(1) as decoders:
        monkeypatch.setattr(decoders._all[0].channel, "poll", interrupt)
        with pytest.raises(KeyboardInterrupt):
            decoders.decode(film)
        monkeypatch.undo()
        assert decoders.decode(forms.png(forms.sample((128, 128)))).shape == (128, 128)


@pytest.mark.parametrize("kind", ["grey", "colour"])
def test_a_small_file_of_many_pixels_leaves_a_decoder_small(kind):
    """Two decoders of this size and a full queue fit in the gateway's stated 1.2 GB."""
    if kind == "grey":
        pixels = forms.sample((140, 140)).repeat(50, 0).repeat(50, 1) | 0x8000
        film = forms.dataset(pixels, uid.DeflatedExplicitVRLittleEndian)
        film.add_new("PixelPaddingValue", "US", 60)
    else:
        luma = forms.eight_bit(forms.sample((132, 132)))
        pixels = np.dstack([luma, *[np.full_like(luma, 128)] * 2]).repeat(50, 0).repeat(50, 1)
        colour = {"SamplesPerPixel": 3, "PlanarConfiguration": 0, "PhotometricInterpretation": "YBR_FULL"}
        film = forms.dataset(pixels, uid.DeflatedExplicitVRLittleEndian, **colour)
    with Decoders(1) as decoders:
        assert decoders.decode(forms.save(film), preview=True).shape == pixels.shape[:2]
        status = Path(f"/proc/{decoders._all[0].process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) < 290 * 1024


def test_a_decoder_killed_while_idle_costs_no_film(film):
    with Decoders(1) as decoders:
        decoders._all[0].process.kill()
        decoders._all[0].process.wait()
        assert decoders.decode(film).shape == (700, 660)


def test_a_file_past_the_limit_is_that_films_error(client, film):
    huge = bytes(limits.MAX_BYTES + 1)
    assert client.screen(huge).reason_code is Reason.TOO_LARGE
    assert [result.reason_code for result in client.screen_many([film, huge, film])] == [None, Reason.TOO_LARGE, None]
