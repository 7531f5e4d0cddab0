"""JPEG Lossless through nvImageCodec, with libjpeg in its place. `benchmarks.gpu_decoding` checks the real one."""

import sys
from types import SimpleNamespace

import imagecodecs
import numpy as np
import pytest
from pydicom import uid

from lungate.errors import BackendError
from lungate.imaging import gpu, jpeg
from lungate.imaging.decode import decode
from lungate.imaging.pool import Decoders
from lungate.results.reasons import Reason, Refusal
from tests.kit import forms

ENCODE = forms.ENCODERS[uid.JPEGLosslessSV1]


@pytest.fixture
def codec(monkeypatch):
    """Like libjpeg, it reports success for a stream that is cut short."""
    codec = SimpleNamespace(calls=0, spoil=lambda values: values)

    def decode_all(streams, params):
        codec.calls += 1
        images = [codec.spoil(imagecodecs.jpeg8_decode(stream)) for stream in streams]
        return [None if each is None else SimpleNamespace(cpu=lambda each=each: each[..., None]) for each in images]

    module = SimpleNamespace(
        Decoder=lambda **_: SimpleNamespace(decode=decode_all),
        DecodeParams=dict,
        ColorSpec=SimpleNamespace(UNCHANGED=0),
    )
    monkeypatch.setitem(sys.modules, "nvidia.nvimgcodec", module)
    monkeypatch.setenv(gpu.VARIABLE, "cuda")
    gpu.gpu_decoder.cache_clear()
    yield codec
    gpu.gpu_decoder.cache_clear()


def test_a_film_goes_to_the_gpu_and_to_the_processor_if_that_declines(codec, monkeypatch):
    file, expected = forms.dicom(forms.sample(), uid.JPEGLosslessSV1), decode(forms.dicom(forms.sample())).pixels
    with monkeypatch.context() as patch:
        patch.delattr(jpeg, "decode_whole")
        np.testing.assert_array_equal(decode(file).pixels, expected)
    codec.spoil = lambda values: None
    np.testing.assert_array_equal(decode(file).pixels, expected)
    assert codec.calls == 3  # the first was its self-check


def test_a_cut_stream_is_still_refused(codec):
    whole = bytes(ENCODE(forms.sample()))
    stream = whole[: len(whole) // 2] + whole[-2:]
    with pytest.raises(Refusal) as refusal:
        jpeg.decode(stream, jpeg.read_header(stream), rgb=False)
    assert (refusal.value.reason, codec.calls) == (Reason.TRUNCATED, 2)


def test_a_gpu_that_decodes_wrongly_is_never_used(codec):
    codec.spoil = lambda values: values << 4
    with pytest.raises(BackendError, match="does not decode"):
        gpu.gpu_decoder()


def test_a_decoder_process_says_why_it_cannot_start(monkeypatch):
    monkeypatch.setenv(gpu.VARIABLE, "gpu")
    with Decoders(1) as decoders, pytest.raises(BackendError, match="must be cpu or cuda"):
        decoders.wait_ready()
