# Scrapes pmud on many hosts. Each needs a [metrics] table in its config, with an address that
# Prometheus can reach. Prometheus notices when a file of targets changes.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - prometheus-rules.yml

scrape_configs:
  - job_name: pmud
    # A file holds: [{"targets": ["web-1:9464", "web-2:9464"]}]
    file_sd_configs:
      - files: [pmud-targets*.json]
