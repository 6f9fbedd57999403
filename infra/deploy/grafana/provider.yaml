apiVersion: 1
providers:
  - {name: holdgate, type: file, options: {path: /etc/grafana/dashboards}}
