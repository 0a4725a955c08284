apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "dslash.name" . }}
  labels: {{- include "dslash.labels" . | nindent 4 }}
data: {{- merge (dict "job.toml" (required "give the job file, as with --set-file job=job.toml" .Values.job)) .Values.files | toYaml | nindent 2 }}
