# For `promtool test rules`: each alert is quiet at one time and fires at another.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m
tests:
  # Half are turned away from the start, but at first there are too few films to say.
  - interval: 1m
    input_series:
      - {series: 'lungate_drift_films_total{release="a",signal="outcome",bin="screened"}', values: 0+1x400}
      - {series: 'lungate_drift_films_total{release="a",signal="outcome",bin="not_screened"}', values: 0+1x400}
      - {series: 'lungate_drift_reference{release="a",signal="outcome",bin="screened"}', values: 0.99+0x400}
      - {series: 'lungate_drift_reference{release="a",signal="outcome",bin="not_screened"}', values: 0.01+0x400}
    alert_rule_test:
      - {alertname: LungateDrift, eval_time: 90m}
      - alertname: LungateDrift
        eval_time: 4h
        exp_alerts:
          - exp_labels: {severity: warning, release: a, signal: outcome}
            exp_annotations: {summary: The last day's films differ from the reference in outcome.}
  - interval: 1m
    input_series:
      - {series: 'lungate_backend_up', values: 1+0x10 0+0x10}
    alert_rule_test:
      - {alertname: LungateDown, eval_time: 10m}
      - alertname: LungateDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No gateway can screen films.}
  - interval: 1m
    input_series:
      - {series: 'lungate_requests_total{outcome="screened"}', values: 0+10x60}
      - {series: 'lungate_requests_total{outcome="unavailable"}', values: 0+0x30 1+1x30}
    alert_rule_test:
      - {alertname: LungateErrors, eval_time: 30m}
      - alertname: LungateErrors
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Over 1% of films fail for a cause of ours.}
  - interval: 1m
    input_series:
      - {series: 'lungate_requests_total{outcome="screened"}', values: 0+2x200}
      - {series: 'lungate_requests_total{outcome="error"}', values: 0+0x60 1+1x140}
    alert_rule_test:
      - {alertname: LungateUnreadableFilms, eval_time: 62m}
      - alertname: LungateUnreadableFilms
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Over a tenth of the files cannot be read.}
  - interval: 1m
    input_series:
      - {series: 'lungate_requests_total{outcome="overloaded"}', values: 0 1+0x30 2+1x30}
    alert_rule_test:
      - {alertname: LungateOverloaded, eval_time: 20m}
      - alertname: LungateOverloaded
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Films are being refused because the queue is full.}
  - interval: 1m
    input_series:
      - {series: 'lungate_request_seconds_bucket{le="1"}', values: 0+10x30 300+0x30}
      - {series: 'lungate_request_seconds_bucket{le="5"}', values: 0+10x61}
      - {series: 'lungate_request_seconds_bucket{le="+Inf"}', values: 0+10x61}
    alert_rule_test:
      - {alertname: LungateSlow, eval_time: 30m}
      - alertname: LungateSlow
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: One film in twenty takes over 2 s.}
  - interval: 1m
    input_series:
      - {series: 'lungate_requests_total{outcome="screened"}', values: 0+1x60 60+0x500}
    alert_rule_test:
      - {alertname: LungateNoFilms, eval_time: 6h}
      - alertname: LungateNoFilms
        eval_time: 9h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: No film has arrived for six hours.}
  - interval: 1m
    input_series:
      - {series: 'lungate_release_info{instance="1",role="live",release="a"}', values: 1+0x30}
      - {series: 'lungate_release_info{instance="2",role="live",release="b"}', values: _x10 1+0x20}
    alert_rule_test:
      - {alertname: LungateReleasesDiffer, eval_time: 12m}
      - alertname: LungateReleasesDiffer
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Gateways are serving different releases.}
  - interval: 1m
    input_series:
      - {series: 'lungate_rollout_failed', values: 0+0x10 1+0x10}
    alert_rule_test:
      - {alertname: LungateRolloutFailed, eval_time: 10m}
      - alertname: LungateRolloutFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A gateway cannot load what deployment.json names.}
  - interval: 1m
    input_series:
      - {series: 'lungate_certificate_expiry_timestamp_seconds{setting="tls_cert"}', values: 1815000+0x30}
    alert_rule_test:
      - {alertname: LungateCertificateExpiring, eval_time: 5m}
      - alertname: LungateCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, setting: tls_cert}
            exp_annotations: {summary: The certificate in tls_cert ends within three weeks.}
  - interval: 1m
    input_series:
      - {series: 'lungate_pacs_oldest_film_seconds', values: 0+60x30}
    alert_rule_test:
      - {alertname: LungatePacsBacklog, eval_time: 15m}
      - alertname: LungatePacsBacklog
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A film has waited in the PACS bridge for over 15 minutes.}
  - interval: 1m
    input_series:
      - {series: 'lungate_pacs_queue_films{state="failed"}', values: 0+0x10 1+0x10}
    alert_rule_test:
      - {alertname: LungatePacsFailed, eval_time: 10m}
      - alertname: LungatePacsFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, state: failed}
            exp_annotations: {summary: The PACS bridge has given up on some films.}
  # Service discovery forgets the bridge when it dies. Before it first ran, nothing was missing.
  - interval: 1m
    input_series:
      - {series: 'lungate_pacs_oldest_film_seconds{job="pods"}', values: _x10 0+0x10 stale}
    alert_rule_test:
      - {alertname: LungatePacsDown, eval_time: 8m}
      - {alertname: LungatePacsDown, eval_time: 20m}
      - &bridge-down
        alertname: LungatePacsDown
        eval_time: 24m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The PACS bridge is not running.}
  # A bridge that is found, but has never answered.
  - interval: 1m
    input_series:
      - {series: 'up{job="lungate-pacs"}', values: 0+0x30}
    alert_rule_test: [*bridge-down]
  # A bridge that comes back at another address is not missing.
  - interval: 1m
    input_series:
      - {series: 'lungate_pacs_oldest_film_seconds{instance="1"}', values: 0+0x10 stale}
      - {series: 'lungate_pacs_oldest_film_seconds{instance="2"}', values: _x12 0+0x20}
    alert_rule_test:
      - {alertname: LungatePacsDown, eval_time: 24m}
  # For two hours three priors come with each new film, as is usual. Then 97% of what comes is dropped.
  - interval: 1m
    input_series:
      - {series: 'lungate_pacs_received_total{outcome="queued"}', values: 0+1x120 120+0.03x120}
      - {series: 'lungate_pacs_received_total{outcome="old"}', values: 0+3x120 360+0.97x120}
      - {series: 'lungate_pacs_received_total{outcome="own"}', values: 0+50x241}
      - {series: 'lungate_pacs_worked_total{outcome="other_body_part"}', values: 0+0x241}
    alert_rule_test:
      - {alertname: LungatePacsDropping, eval_time: 2h}
      - alertname: LungatePacsDropping
        eval_time: 200m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The PACS bridge drops over nine tenths of what it gets.}
  - interval: 1m
    input_series:
      - {series: 'lungate_pacs_received_total{outcome="full"}', values: 0 1+0x30 2+1x30}
    alert_rule_test:
      - {alertname: LungatePacsRefusing, eval_time: 25m}
      - alertname: LungatePacsRefusing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The PACS bridge keeps telling senders to try again later.}
  - interval: 1m
    input_series:
      - {series: 'lungate_pacs_rejected_total{reason="unknown_caller"}', values: 0 1+0x30 2+1x30}
    alert_rule_test:
      - {alertname: LungatePacsRejecting, eval_time: 25m}
      - alertname: LungatePacsRejecting
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, reason: unknown_caller}
            exp_annotations: {summary: "The PACS bridge keeps rejecting a sender: unknown_caller."}
  - interval: 1m
    input_series:
      - {series: 'lungate_pacs_worked_total{outcome="refused"}', values: 0+0x10 1+0x10}
    alert_rule_test:
      - {alertname: LungatePacsClassRefused, eval_time: 9m}
      - alertname: LungatePacsClassRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A destination refuses one of the PACS bridge's kinds of object.}
