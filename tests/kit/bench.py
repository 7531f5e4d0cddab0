"""The bridge's own parts in this process, taken a step at a time, between stand-ins for the gateway and the peers.

The stand-in gateway reads each film's extent from its Image Comments, so that a test can say what a film shows.
"""

import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from pydicom import uid

from lungate.imaging.decode import decode
from lungate.pipeline.age import check_age
from lungate.pipeline.comparison import NOISE
from lungate.pipeline.studies import answer_study
from lungate.results.film import Result
from lungate.results.reasons import Reason, Refusal
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.delivery import DeliveryWorker
from lungate_gateway.pacs.destinations import HL7_KINDS
from lungate_gateway.pacs.drops import DropLog, Origin
from lungate_gateway.pacs.intake import Intake
from lungate_gateway.pacs.metrics import Metrics
from lungate_gateway.pacs.queue.history import History
from lungate_gateway.pacs.queue.inbox import Inbox, Limits
from lungate_gateway.pacs.queue.outbox import Failure, Outbox
from lungate_gateway.pacs.queue.schema import open_key, open_queue
from lungate_gateway.pacs.queue.studies import Studies
from lungate_gateway.pacs.screening import Gateway
from lungate_gateway.pacs.worker import StudyWorker
from tests.kit import forms
from tests.kit.pacs import read
from tests.kit.results import drawn, with_opacity

PACS, WORKLIST = "PACS@127.0.0.1:104", "127.0.0.1:2575"


def exposure(seed, shows="2 1", **tags):
    """A film with pixels of its own. It `shows` each lung's extent, or "lateral"."""
    pixels = np.random.default_rng(seed).integers(0, 4096, (12, 12), np.uint16).repeat(8, 0).repeat(8, 1)
    usual = {"StudyInstanceUID": "1.3.1", "AccessionNumber": "A1", "AcquisitionTime": f"09{seed % 60:02}"}
    return forms.dataset(pixels, **usual | {"SOPInstanceUID": f"1.2.{seed}", "ImageComments": shows} | tags)


def corrected(film, *, new_uids=False, **tags):
    copy = read(forms.save(film))
    if new_uids:
        tags = {"SOPInstanceUID": uid.generate_uid(), "StudyInstanceUID": uid.generate_uid()} | tags
    copy.update(tags)
    return copy


class ScriptedClient:
    release = "made-up"

    def describe(self):
        return SimpleNamespace(name=self.release)

    def screen_study(self, files, previous, pictures):
        releases = {self.release: SimpleNamespace(quality={NOISE: 1.0})}
        return answer_study(list(map(self._screen, files)), previous and previous.result, releases, self.release)

    def _screen(self, file):
        tags, shows = decode(file).tags, read(file).ImageComments
        names = {"instance_uid": tags.instance_uid, "study_uid": tags.study_uid}
        if shows == "lateral":
            return Result.refused(Refusal(Reason.NOT_FRONTAL, "it is a lateral view", **names), self.release)
        doubts = tuple(notice.text for notice in check_age(None, tags, (18, 120))[1])
        result = with_opacity(*map(float, shows.split()), doubts=doubts, release=self.release, **names)
        scores = replace(result.scores, out_of_range=bool(doubts))
        return drawn(replace(result, scores=scores, acquisition=tags.acquisition), (64, 64))


class Peer:
    def __init__(self, destination):
        self.destination, self.received, self.failures = destination, [], {}

    def send(self, files):
        self.received += [(kind, file) for kind, file in files.items() if kind not in self.failures]
        return {kind: self.failures[kind] for kind in files if kind in self.failures}

    def go_down(self):
        self.failures = dict.fromkeys(self.destination.kinds, Failure("it is down"))

    def take(self):
        """What has come since the last call, as kinds and then datasets or texts."""
        taken, self.received = self.received, []
        return [(kind, file.decode() if kind in HL7_KINDS else read(file)) for kind, file in taken]


class Bench:
    def __init__(self, folder, **options):
        usual = {"destination": PACS, "hl7": WORKLIST, "settle_seconds": 0, "max_retry_seconds": 1e-9}
        self.settings = settings = BridgeSettings(state=folder, **usual | options)
        self.queue, self.drops, self.client = open_queue(folder), DropLog(folder), ScriptedClient()
        self.history, self.outbox, studies = History(self.queue), Outbox(self.queue), Studies(self.queue)
        key, self.metrics = open_key(self.queue, settings.key_path), Metrics(self.history)
        self.decoders = SimpleNamespace(decode=decode)
        inbox = Inbox(self.queue, Limits(settings.max_films, 0, 0), settings.settle_seconds)
        self.intake = Intake(inbox, self.drops, self.decoders, key, self.metrics, settings.max_study_days)
        self.worker = StudyWorker(settings, studies, Gateway(self.client, studies, key), key, self.drops, self.metrics)
        self.outbox.redirect(settings.destinations)
        self.peers = {each.name: Peer(each) for each in settings.destinations}
        self.pacs, self.worklist = self.peers.get(PACS), self.peers.get(WORKLIST)
        self._deliverers = [
            DeliveryWorker(peer, self.outbox, settings.retries, self.metrics, threading.Event())
            for peer in self.peers.values()
        ]

    def store(self, film, caller="PACS"):
        return self.intake.store(forms.save(film), Origin(caller, "", film.SOPClassUID, film.SOPInstanceUID))

    def send(self, *films, caller="PACS"):
        """The films come together, and then the bridge does all that it can."""
        assert [self.store(film, caller) for film in films] == [0] * len(films)
        self.work()

    def work(self):
        while self.worker.step():
            pass
        assert not self.history.counts()["received"], list(self.history.unfinished())
        for deliverer in self._deliverers:
            for _ in range(12):  # a refusal counts as progress, and here it is due again at once
                if not deliverer.step():
                    break

    def rows(self):
        return list(self.history.everything())
