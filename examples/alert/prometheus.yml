global:
  scrape_interval: 2s
  evaluation_interval: 2s

rule_files: [rules.yml]

scrape_configs:
  - job_name: results
    metrics_path: /metrics/results
    # List every instance: each has its own share of the groups.
    static_configs: [{ targets: ["localhost:9464"] }]
