"""`lungate.Screener`: a film gets one answer, in whatever form Python holds it."""

import copy
import io
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pydicom
import pytest
from pydicom import uid

import lungate
from lungate import PictureKind, Request
from tests.kit import forms
from tests.kit.processes import run, until

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TWELVE = forms.sample((300, 280))
EIGHT = forms.eight_bit(TWELVE)


@pytest.fixture(scope="module")
def screener():
    with lungate.Screener(workers=2) as screener:
        yield screener


def read(data, **options):
    return pydicom.dcmread(io.BytesIO(data), force=True, **options)


def test_a_path_and_bytes_give_one_answer(screener, film, tmp_path):
    (path := tmp_path / "film").write_bytes(film)
    expected = screener.screen(film)
    assert expected.scores
    for same in (path, str(path), bytearray(film), memoryview(film), memoryview(film).cast("H"), Request(film)):
        assert screener.screen(same) == expected
    assert screener.screen(tmp_path / "missing").reason_code == "unreadable_file"


def test_a_dataset_gives_its_files_answer_and_is_left_alone(screener):
    files = {name: write(TWELVE) for name, write in (forms.LOSSLESS | forms.LOSSY).items()}
    files = {name: file for name, file in files.items() if file[128:132] == b"DICM" or name == "no preamble"}
    assert len(files) > 30
    for name, file in files.items():
        dataset = read(file)
        assert screener.screen(dataset) == screener.screen(file), name
        assert (dataset, dataset.file_meta) == (read(file), read(file).file_meta), name


@pytest.mark.parametrize("has_meta", [True, False])
@pytest.mark.parametrize(
    "syntax",
    [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless],
    ids=lambda syntax: syntax.keyword,
)
def test_a_dataset_built_in_memory(screener, syntax, has_meta):
    dataset = forms.dataset(TWELVE, syntax, PatientAge="007Y", PixelPaddingValue=4095)
    expected = screener.screen(forms.save(copy.deepcopy(dataset)))
    dataset.add_new(0x00091001, "US", None)
    dataset.CommandField = 1
    if not has_meta:
        del dataset.file_meta
    before = copy.deepcopy(dataset)
    assert screener.screen(dataset) == expected
    assert expected.age_years == 7
    assert (dataset, hasattr(dataset, "file_meta")) == (before, has_meta)
    assert dataset["PixelData"].is_undefined_length == before["PixelData"].is_undefined_length


def test_a_dataset_that_was_changed_or_not_wholly_read(screener, tmp_path):
    file = forms.dicom(TWELVE, uid.RLELossless)
    (tmp_path / "film").write_bytes(file)
    decompressed, replaced, buffered = read(file), read(file), read(file)
    decompressed.decompress()
    replaced.PixelData = TWELVE.tobytes()
    buffered.PixelData = io.BytesIO(buffered.PixelData)
    deferred = pydicom.dcmread(tmp_path / "film", defer_size=100)
    for dataset in (decompressed, replaced, buffered, deferred):
        assert screener.screen(dataset).scores == screener.screen(file).scores
    assert "no pixel data" in screener.screen(read(file, stop_before_pixels=True)).reason


def test_real_datasets_give_their_files_answers(screener, data):
    files = [*data.glob("awkward/*.dcm"), data / "dicom/chest_CR-MONO1-10-chest.dcm"]
    datasets = (pydicom.dcmread(file, force=True) for file in files)
    assert list(screener.screen_many(datasets)) == list(screener.screen_many(files))


SAME_AS_8_BITS = {
    "uint8": EIGHT,
    "int64": EIGHT.astype(np.int64),
    "float from 0 to 1": EIGHT / 255,
    "float32 from 0 to 1": EIGHT / np.float32(255),
    "float16 from 0 to 255": EIGHT.astype(np.float16),
    "one channel": EIGHT[..., None],
    "RGB": np.dstack([EIGHT] * 3),
    "float RGBA": np.dstack([EIGHT / 255] * 3 + [np.ones(EIGHT.shape)]),
    "Fortran order": np.asfortranarray(EIGHT),
}
SAME_AS_12_BITS = {
    "uint16": TWELVE,
    "big endian": TWELVE.astype(">u2"),
    "signed": TWELVE.astype(np.int16) - 2048,
    "uint32": TWELVE.astype(np.uint32) << 20,
    "int64": (TWELVE.astype(np.int64) - 2048) << 40,
    "float from 0 to 1": TWELVE / 4095,
    "standardised": ((TWELVE - TWELVE.mean()) / TWELVE.std()).astype(np.longdouble),
    "float RGB": np.dstack([TWELVE / 4095] * 3),
    "signed RGB": np.dstack([TWELVE.astype(np.int16) - 2048] * 3),
    "in a border of NaN": np.pad(TWELVE / 4095, 30, constant_values=np.nan),
    "in a transparent border": np.pad(np.dstack([TWELVE] * 4), ((30, 30), (30, 30), (0, 0))),
}


@pytest.mark.parametrize("name", SAME_AS_8_BITS)
def test_an_8_bit_array_gives_its_files_answer(screener, name):
    assert screener.screen(SAME_AS_8_BITS[name]) == screener.screen(forms.png(EIGHT))


@pytest.mark.parametrize("name", SAME_AS_12_BITS)
def test_a_deeper_array_gives_its_files_answer_and_is_left_alone(screener, name):
    pixels = SAME_AS_12_BITS[name].copy()
    expected = screener.screen(forms.png(TWELVE)).scores.probability
    assert screener.screen(pixels).scores.probability == pytest.approx(expected, abs=1e-3)
    np.testing.assert_array_equal(pixels, SAME_AS_12_BITS[name])


def test_arrays_that_are_no_film_get_their_files_reason(screener):
    mask = EIGHT > 128
    assert screener.screen(mask) == screener.screen(forms.png(mask * np.uint8(255)))
    assert screener.screen(np.zeros((200, 200))).reason_code == "blank"
    assert screener.screen(EIGHT[:50]).reason_code == "too_small"
    assert screener.screen(np.broadcast_to(0.5, (9000, 9000))).reason_code == "too_large"


@pytest.mark.parametrize(
    ("film", "options", "error"),
    [
        (None, {}, TypeError),
        (7, {}, TypeError),
        ([b"one", b"two"], {}, TypeError),
        (io.BytesIO(), {}, TypeError),
        (EIGHT.astype(complex), {}, TypeError),
        (EIGHT.astype(object), {}, TypeError),
        (EIGHT.ravel(), {}, ValueError),
        (np.stack([EIGHT] * 3), {}, ValueError),
        (np.dstack([EIGHT] * 2), {}, ValueError),
        (EIGHT[:0], {}, ValueError),
        (EIGHT, {"age": "54"}, TypeError),
        (EIGHT, {"pictures": ["heat map"]}, ValueError),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_wrong_argument_is_the_callers_error(screener, film, options, error):
    with pytest.raises(error):
        screener.screen(film, **options)


def test_one_film_is_not_taken_for_many(screener, film, tmp_path):
    for one in (film, "film.dcm", tmp_path, EIGHT, np.dstack([EIGHT] * 3), pydicom.Dataset(), 7):
        with pytest.raises(TypeError):
            screener.screen_many(one)


def test_many_films_keep_their_order_and_a_mistake_costs_none_before_it(screener, film):
    results = screener.screen_many([Request(film, id="a", age=7), b"junk", EIGHT, None, film])
    first, second, third = next(results), next(results), next(results)
    assert (first.id, first.age_years, second.outcome, third) == ("a", 7, "error", screener.screen(EIGHT))
    with pytest.raises(TypeError):
        next(results)


def test_many_films_are_taken_lazily_even_from_one_reused_array(screener):
    taken, buffer = [], EIGHT.copy()

    def films():
        for number in range(10_000):
            taken.append(number)
            buffer[:] = 0 if number % 2 else EIGHT
            yield buffer

    results = screener.screen_many(films())
    assert [next(results).reason_code for _ in range(6)] == [None, "blank"] * 3
    results.close()
    assert len(taken) < 50


def test_threads_get_their_own_answers(screener):
    films = [np.ascontiguousarray(TWELVE[cut:, cut:]) for cut in range(12)]
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(screener.screen, films)) == [screener.screen(film) for film in films]


def test_a_notebook_shows_the_summary_and_the_overlay(screener, monkeypatch):
    assert not screener.screen(EIGHT).pictures
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    result = screener.screen(EIGHT)
    assert list(result.pictures) == [PictureKind.OVERLAY]
    for part in (result.summary, '<img src="data:image/png;base64,', "not a medical device"):
        assert part in result._repr_html_()
    assert "Not read" in screener.screen(b"junk")._repr_html_()


def test_no_decoder_outlives_a_screener_that_is_closed_or_dropped():
    before = set(psutil.Process().children())
    closed, dropped = lungate.Screener(workers=1), lungate.Screener(workers=1)
    assert dropped.screen(EIGHT).scores
    assert len(set(psutil.Process().children()) - before) == 2
    closed.close()
    closed.close()
    del dropped
    assert set(psutil.Process().children()) == before
    with pytest.raises(ValueError, match="closed"):
        closed.screen(EIGHT)


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_no_decoder_outlives_python(ending):
    script = (
        "import os, lungate, psutil; screener = lungate.Screener(workers=1); screener.screen(b'junk'); "
        f"print(psutil.Process().children()[0].pid, flush=True); {ending}"
    )
    done = run(sys.executable, "-c", script, ok=False)

    def has_ended():
        try:
            return psutil.Process(int(done.stdout)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert until(has_ended, 10)
    assert not done.stderr
