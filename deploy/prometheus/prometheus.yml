global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: lungate
    static_configs: [{targets: ["gateway:9464"]}]
  - job_name: triton
    static_configs: [{targets: ["triton:8002"]}]
  - job_name: lungate-pacs # found by name, since it is optional
    dns_sd_configs: [{names: [pacs], type: A, port: 9465}]
