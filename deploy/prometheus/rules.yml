# docs/reference/alerts.md says what to do about each alert.
groups:
  - name: lungate-drift
    rules:
      - record: lungate:drift_films:1d
        expr: sum by (release, signal, bin) (increase(lungate_drift_films_total[1d]))
      - record: lungate:drift_share:1d
        expr: lungate:drift_films:1d / on (release, signal) group_left sum by (release, signal) (lungate:drift_films:1d)
      # The population stability index. The 0.005 keeps an empty bin from making it infinite.
      - record: lungate:drift_index:1d
        expr: |
          sum by (release, signal) (
            (lungate:drift_share:1d - max by (release, signal, bin) (lungate_drift_reference))
            * ln((lungate:drift_share:1d + 0.005) / (max by (release, signal, bin) (lungate_drift_reference) + 0.005))
          )
      - alert: LungateDrift
        expr: lungate:drift_index:1d > 0.25 and sum by (release, signal) (lungate:drift_films:1d) >= 200
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The last day's films differ from the reference in {{ $labels.signal }}."}

  - name: lungate
    rules:
      - alert: LungateDown
        expr: absent(lungate_backend_up == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No gateway can screen films.}
      - alert: LungateErrors
        expr: |
          sum(rate(lungate_requests_total{outcome=~"unavailable|internal"}[10m]))
          / sum(rate(lungate_requests_total[10m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Over 1% of films fail for a cause of ours.}
      - alert: LungateUnreadableFilms
        expr: |
          sum(increase(lungate_requests_total{outcome="error"}[1h]))
          > (0.1 * sum(increase(lungate_requests_total[1h])) + 3)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Over a tenth of the files cannot be read.}
      - alert: LungateOverloaded
        expr: sum(rate(lungate_requests_total{outcome="overloaded"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Films are being refused because the queue is full.}
      - alert: LungateSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(lungate_request_seconds_bucket[10m]))) > 2
        for: 10m
        labels: {severity: warning}
        annotations: {summary: One film in twenty takes over 2 s.}
      - alert: LungateNoFilms
        expr: sum(increase(lungate_requests_total{outcome=~"screened|not_screened"}[6h])) == 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: No film has arrived for six hours.}
      - alert: LungateReleasesDiffer
        expr: count(count by (release) (lungate_release_info{role="live"})) > 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Gateways are serving different releases.}
      - alert: LungateRolloutFailed
        expr: lungate_rollout_failed == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: A gateway cannot load what deployment.json names.}
      - alert: LungateCertificateExpiring
        expr: lungate_certificate_expiry_timestamp_seconds - time() < 21 * 86400
        labels: {severity: warning}
        annotations: {summary: "The certificate in {{ $labels.setting }} ends within three weeks."}

  - name: lungate-pacs
    rules:
      # The bridge is optional, and service discovery forgets a dead one. So this looks for one that has gone.
      - alert: LungatePacsDown
        expr: |
          count(up{job="lungate-pacs"} == 0)
          or (count(last_over_time(lungate_pacs_oldest_film_seconds[7d])) unless count(lungate_pacs_oldest_film_seconds))
        for: 2m
        labels: {severity: critical}
        annotations: {summary: The PACS bridge is not running.}
      # A PACS sends our own results back, and whole studies again. Neither is a loss, so neither counts.
      - alert: LungatePacsDropping
        expr: |
          sum(increase(lungate_pacs_received_total{outcome=~"old|other|unreadable"}[1h]))
          + sum(increase(lungate_pacs_worked_total{outcome="other_body_part"}[1h]))
          > (0.9 * sum(increase(lungate_pacs_received_total{outcome=~"queued|old|other|unreadable"}[1h])) > 9)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The PACS bridge drops over nine tenths of what it gets.}
      - alert: LungatePacsRefusing
        expr: sum(increase(lungate_pacs_received_total{outcome=~"full|unavailable"}[15m])) > 0
        for: 20m
        labels: {severity: critical}
        annotations: {summary: The PACS bridge keeps telling senders to try again later.}
      - alert: LungatePacsRejecting
        expr: sum by (reason) (increase(lungate_pacs_rejected_total[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations: {summary: "The PACS bridge keeps rejecting a sender: {{ $labels.reason }}."}
      - alert: LungatePacsClassRefused
        expr: sum(increase(lungate_pacs_worked_total{outcome="refused"}[2h])) > 0
        labels: {severity: warning}
        annotations: {summary: A destination refuses one of the PACS bridge's kinds of object.}
      - alert: LungatePacsBacklog
        expr: lungate_pacs_oldest_film_seconds > 900
        for: 5m
        labels: {severity: critical}
        annotations: {summary: A film has waited in the PACS bridge for over 15 minutes.}
      - alert: LungatePacsFailed
        expr: lungate_pacs_queue_films{state="failed"} > 0
        labels: {severity: warning}
        annotations: {summary: The PACS bridge has given up on some films.}
