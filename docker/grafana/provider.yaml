apiVersion: 1
providers:
  - name: dslash
    type: file
    options: { path: /etc/grafana/dashboards }
