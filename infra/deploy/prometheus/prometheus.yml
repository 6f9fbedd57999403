global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Each name resolves to every copy of its role.
scrape_configs:
  - job_name: holdgate-llmproxy
    dns_sd_configs: [{names: [llmproxy], type: A, port: 8451}]
  - job_name: holdgate-api
    dns_sd_configs: [{names: [api], type: A, port: 8452}]
  - job_name: holdgate-worker
    dns_sd_configs: [{names: [worker], type: A, port: 8453}]
  - job_name: holdgate-projector
    dns_sd_configs: [{names: [projector], type: A, port: 8453}]
