{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "dslash.name" . }}
  labels: {{- include "dslash.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "dslash.selector" . | nindent 6 }}
  endpoints:
    - { port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval | quote }} }
    {{- if .Values.serviceMonitor.results }}
    - port: http
      path: /metrics/results
      interval: {{ .Values.serviceMonitor.interval | quote }}
      # Each scrape has an `up` of its own.
      relabelings: [{ targetLabel: endpoint, replacement: results }]
    {{- end }}
{{- end }}
