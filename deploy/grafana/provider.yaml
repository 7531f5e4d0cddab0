apiVersion: 1
providers:
  - {name: Lungate, type: file, options: {path: /etc/grafana/dashboards}}
