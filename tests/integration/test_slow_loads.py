"""A release that takes for ever to load."""

import threading
from concurrent.futures import ThreadPoolExecutor

from lungate.inference.local import LocalBackend
from lungate.releases.deployment import Deployment
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.service.rollout import Rollout
from lungate_gateway.service.workers import Workers
from tests.kit import films
from tests.kit.processes import until


def test_a_canary_that_hangs_while_loading_does_not_delay_a_rollback(site, tmp_path):
    first, hung, let_go = site.release().name, threading.Event(), threading.Event()
    films.add_release(site, "second", tmp_path, nudge=1)
    films.add_release(site, "hangs", tmp_path, nudge=2)

    class Hanging(Workers):
        def open(self, repository, release):
            if release.name == "hangs":
                hung.set()
                let_go.wait()
            return super().open(repository, release)

    def follow():
        thread.submit(rollout.follow).result(20)
        return rollout.routing.names

    with Hanging(1, LocalBackend) as workers, ThreadPoolExecutor(1) as thread:
        rollout = Rollout(site, workers, Metrics())
        try:
            films.deploy_by_hand(site, Deployment(live="second", canary="hangs", canary_share=0.5))
            until(lambda: follow() == {"live": "second"} and hung.is_set())
            films.deploy_by_hand(site, Deployment(live=first, canary="hangs", canary_share=0.5))
            assert until(lambda: follow() == {"live": first})
        finally:
            let_go.set()
        assert until(lambda: follow() == {"live": first, "canary": "hangs"})
