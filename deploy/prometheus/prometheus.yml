# For a Prometheus on the Compose file's default network. Under systemd the targets are 127.0.0.1 and each unit's port.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: league
    static_configs:
      - targets: [api-1:8000, api-2:8000, engine-1:8000, engine-2:8000, jobs:8000]
