{{/* It is also Prometheus's `job`, which the alerts expect to start with "dslash". A StatefulSet's name may have 52 characters. */}}
{{- define "dslash.name" -}}
{{- ternary .Release.Name (printf "dslash-%s" .Release.Name) (hasPrefix "dslash" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "dslash.selector" -}}
app.kubernetes.io/name: dslash
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "dslash.labels" -}}
{{ include "dslash.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}
