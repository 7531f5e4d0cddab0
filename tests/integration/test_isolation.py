"""A damaged file costs one film, and no more."""

import os
import signal
import threading
import time

import pytest

from lungate import limits
from lungate.imaging import pool
from lungate.imaging.pool import Decoders
from lungate.results.reasons import Outcome, Reason, Refusal
from tests.kit import mutations


def test_mutated_files_each_get_an_answer(client, film):
    """A share of what benchmarks/mutations.py runs."""
    files = mutations.originals()
    results = [client.screen(mutations.mutate(files, seed)) for seed in range(300)]
    assert {result.outcome for result in results} >= {Outcome.SCREENED, Outcome.ERROR}
    assert all(result.scores or result.reason for result in results)
    assert client.screen(film).scores


@pytest.mark.parametrize(("blow", "words"), [(signal.SIGSEGV, "crashed"), (signal.SIGPROF, "ran out of time")])
def test_a_decoder_that_dies_on_a_film_is_replaced(film, blow, words):
    with Decoders(1) as decoders:
        decoders.wait_ready()
        victim = decoders._all[0].process.pid
        os.kill(victim, signal.SIGSTOP)
        threading.Timer(0.3, lambda: (os.kill(victim, blow), os.kill(victim, signal.SIGCONT))).start()
        with pytest.raises(Refusal, match=words) as refusal:
            decoders.decode(film)
        assert refusal.value.reason is Reason.DECODER_FAILED
        assert decoders.decode(film).shape == (700, 660)


def test_a_stuck_decoder_holds_up_no_other_film(film, monkeypatch):
    with Decoders(2) as decoders:
        decoders.wait_ready()
        monkeypatch.setattr(pool, "decoder_seconds", lambda size: 0.1)
        os.kill(decoders._all[1].process.pid, signal.SIGSTOP)
        stuck = threading.Thread(target=pytest.raises, args=(Refusal, decoders.decode, film))
        stuck.start()
        while decoders._idle.qsize() == 2:
            time.sleep(0.01)
        assert decoders.decode(film).shape == (700, 660)
        assert stuck.is_alive()
        stuck.join()


def test_a_decoder_killed_while_idle_costs_no_film(film):
    with Decoders(1) as decoders:
        decoders._all[0].process.kill()
        decoders._all[0].process.wait()
        assert decoders.decode(film).shape == (700, 660)


def test_a_file_past_the_limit_is_that_films_error(client, film):
    huge = bytes(limits.MAX_BYTES + 1)
    assert client.screen(huge).reason_code is Reason.TOO_LARGE
    assert [result.reason_code for result in client.screen_many([film, huge, film])] == [None, Reason.TOO_LARGE, None]
