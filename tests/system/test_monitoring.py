"""A real Prometheus, the alerts and the dashboard."""

import json
import re
import shutil
import urllib.parse
from functools import partial

import numpy as np
import yaml

from lungate.client import Client
from tests.kit import films, forms
from tests.kit.needs import needs_program
from tests.kit.pacs import bridge
from tests.kit.processes import ROOT, Process, Service, fetch, free_port, lungate, run, until

RULES = ROOT / "deploy/prometheus/rules.yml"
ALERTS = {
    rule["alert"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"] if "alert" in rule
}


def prometheus_flags(folder, port):
    return [
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/db",
        f"--web.listen-address=127.0.0.1:{port}",
    ]


def ask(port, expression):
    url = f"http://127.0.0.1:{port}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
    return json.loads(fetch(url))["data"]["result"]


def noisy(pixels):
    return (pixels + np.random.default_rng(0).normal(0, 30, pixels.shape)).clip(0, 255).astype(np.uint8)


def test_promtool_tests_every_alert_both_ways_and_the_docs_cover_it():
    file = ROOT / "tests/system/alerts.yml"
    run(needs_program("promtool"), "test", "rules", file)
    run("promtool", "check", "config", ROOT / "deploy/prometheus/prometheus.yml")
    checks = [check for test in yaml.safe_load(file.read_text())["tests"] for check in test["alert_rule_test"]]
    assert {(check["alertname"], "exp_alerts" in check) for check in checks} == {
        (alert, fires) for alert in ALERTS for fires in (True, False)
    }
    assert set(re.findall(r"`(Lungate[A-Z]\w+)`", (ROOT / "docs/reference/alerts.md").read_text())) == ALERTS


def test_drift_fires_on_shifted_films_only_and_every_panel_has_data(data, site, tmp_path):
    """The shipped rules, with no wait before an alert fires."""
    (tmp_path / "rules.yml").write_text(re.sub(r"for: \w+", "for: 0s", RULES.read_text()))
    rows, port = films.rows(data, table="full.csv"), free_port()
    films.add_release(site, "trial", tmp_path)

    query = partial(ask, port)

    def counted():
        return sum(float(row["value"][1]) for row in query('lungate:drift_films:1d{signal="outcome"}'))

    with (
        Service("serve", "--repository", site.root) as gateway,
        Client(gateway.address) as client,
        bridge(tmp_path, gateway.address) as pacs,
    ):
        targets = [f"127.0.0.1:{service.metrics_port}" for service in (gateway, pacs)]
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [{"job_name": "lungate", "static_configs": [{"targets": targets}]}],
        }
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        with Process(needs_program("prometheus"), *prometheus_flags(tmp_path, port)) as prometheus:
            prometheus.wait_for(
                lambda: "ready to receive web requests" in prometheus.log and len(query("up == 1")) == 2
            )
            client.screen(b"junk")
            list(client.screen_many(forms.png(films.pixels(row)) for row in rows[:300]))
            until(lambda: counted() >= 299)
            assert max(float(row["value"][1]) for row in query("lungate:drift_index:1d")) < 0.1
            assert not query('ALERTS{alertname="LungateDrift"}')

            # A detector that has turned noisy.
            list(client.screen_many(forms.png(noisy(films.pixels(row))) for row in rows[:300]))
            assert until(lambda: query('ALERTS{alertname="LungateDrift", alertstate="firing"}'))

            lungate("release", "shadow", "trial", "--repository", site.root)
            for panel in json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]:
                for expression in (target["expr"].replace("$__rate_interval", "1m") for target in panel["targets"]):
                    assert until(
                        lambda expression=expression: [row for row in query(expression) if row["value"][1] != "NaN"], 15
                    ), panel["title"]


def test_a_site_takes_its_reference_from_unlabelled_films(data, site, tmp_path):
    (folder := tmp_path / "films").mkdir()
    for number, row in enumerate([row for row in films.rows(data) if row["label"] == "pneumonia"][:110]):
        (folder / str(number)).symlink_to(row["path"])
    lungate("release", "reference", folder, "--name", "ours", "--repository", site.root)
    ours, live = site.release("ours"), site.release()
    assert (ours.reference.films, ours.calibrations["covid"], ours.site_fitted) == (
        110,
        live.calibrations["covid"],
        ("reference",),
    )
    assert ours.reference.probability[50] > live.reference.probability[50]


def test_live_figures_reach_prometheus(tmp_path):
    state, port = shutil.copytree(ROOT / "tests/stored/state-3", tmp_path / "state"), free_port()
    with bridge(state, "127.0.0.1:1", "--keep-days", 0) as pacs:
        job = {"job_name": "lungate-pacs", "static_configs": [{"targets": [f"127.0.0.1:{pacs.metrics_port}"]}]}
        config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        with Process(needs_program("prometheus"), *prometheus_flags(tmp_path, port)) as prometheus:
            prometheus.wait_for(lambda: "ready to receive web requests" in prometheus.log)
            (before,) = until(lambda: ask(port, 'lungate_pacs_live_sensitivity{condition="covid"}'))
            assert (before["metric"]["release"], before["metric"]["month"]) == ("starter-1", "2027-01")
            (tmp_path / "results.csv").write_text("accession,pcr\nA1,not detected\n")
            lungate("pacs", "--state", state, "outcomes", tmp_path / "results.csv")
            (after,) = until(lambda: ask(port, "lungate_pacs_live_specificity"))
            assert (before["value"][1], after["value"][1]) == ("1", "0")
