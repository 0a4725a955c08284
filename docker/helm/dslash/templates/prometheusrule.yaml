{{- if .Values.alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "dslash.name" . }}
  labels: {{- include "dslash.labels" . | nindent 4 }}
    {{- with .Values.alerts.labels }}{{ toYaml . | nindent 4 }}{{ end }}
{{- /* The rules are those of the compose file, kept to this release's series so that two releases do not both fire. */}}
{{- $job := printf "job=%q" (include "dslash.name" .) }}
{{- $rules := .Files.Get "rules.yml" | replace `job=~"dslash.*"` $job | fromYaml }}
{{- range $rules.groups }}{{ range .rules }}
{{- $_ := set . "expr" (regexReplaceAll `(dslash_\w+)(?:\{([^}]*)\})?` .expr (printf "${1}{%s,${2}}" $job)) }}
{{- end }}{{ end }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
