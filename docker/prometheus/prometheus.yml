global:
  scrape_interval: 2s
  evaluation_interval: 10s

rule_files: [rules.yml]

# The rules and Grafana's dashboard group by `job`, so give each dslash job its own, with a name that starts with "dslash".
scrape_configs:
  - job_name: dslash
    # Docker's DNS has an address for each instance of the service.
    dns_sd_configs:
      - { names: [dslash], type: A, port: 9464, refresh_interval: 5s }
