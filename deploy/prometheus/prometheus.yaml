# For a Prometheus on the compose stack's network, where the name `worker` has the address of every replica.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: pawl
    dns_sd_configs:
      - { names: [worker], type: A, port: 8081 }
