"""Comparing a shadow release's decisions with the served ones, on spare capacity only."""

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from lungate.results.film import Result
from lungate_gateway.observability.logs import fields
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.service.worker import Decoded
from lungate_gateway.service.workers import LoadedRelease, Workers

log = logging.getLogger(__name__)


class Shadow:
    def __init__(self, workers: Workers, metrics: Metrics) -> None:
        self._workers, self._metrics = workers, metrics
        self._thread = ThreadPoolExecutor(1)
        self._working = threading.Lock()

    def offer(
        self, shadow: LoadedRelease, film: Decoded, served: Result, audit: Mapping[str, str], *, busy: bool
    ) -> None:
        """The film is dropped if the gateway is `busy`, or the last comparison has not ended."""
        if busy or not self._working.acquire(blocking=False):
            self._metrics.shadow.labels(shadow.release.name, "dropped").inc()
            return
        # The film is named as its audit line names it. The caller's own id for it may be a patient's.
        line = {key: audit[key] for key in ("request_id", "image_sha256")}
        line |= {"release": served.release, "shadow": shadow.release.name}
        self._thread.submit(self._compare, shadow, film, served, line)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _compare(self, shadow: LoadedRelease, film: Decoded, served: Result, line: dict[str, str]) -> None:
        verdict = "failed"
        try:
            result = self._workers.examine(shadow, [film])[0].result
            if not isinstance(result, Result):
                raise result
            if differing := differences(served, result):
                log.info("the shadow disagrees", extra=fields(**line, differences=differing))
            verdict = "disagree" if differing else "agree"
        except Exception:
            log.warning("the shadow failed", extra=fields(**line), exc_info=True)
        finally:
            self._working.release()
            self._metrics.shadow.labels(shadow.release.name, verdict).inc()


def differences(served: Result, shadow: Result) -> dict[str, dict[str, str]]:
    """What each said, where that differs. A finding that only one of them has is no difference."""
    ours, theirs = _answers(served), _answers(shadow)
    return {
        key: {"served": ours[key], "shadow": theirs[key]} for key in ours if theirs.get(key, ours[key]) != ours[key]
    }


def _answers(result: Result) -> dict[str, str]:
    """Under the keys of a result's JSON."""
    answers: dict[str, str] = {"outcome": result.outcome}
    if scores := result.scores:
        answers["decision"] = scores.decision
        answers |= {f"findings.{name}": finding.decision for name, finding in scores.findings.items()}
    return answers
