apiVersion: v1
kind: Service
metadata:
  name: {{ include "dslash.name" . }}
  labels: {{- include "dslash.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # An instance that is not ready is the one whose dashboard and metrics are wanted.
  publishNotReadyAddresses: true
  selector: {{- include "dslash.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 9464, targetPort: http }
