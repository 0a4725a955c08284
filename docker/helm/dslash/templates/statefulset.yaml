apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "dslash.name" . }}
  labels: {{- include "dslash.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "dslash.name" . }}
  # Pods start together, and are still replaced one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "dslash.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dslash.labels" . | nindent 8 }}
      annotations:
        # A change of the job rolls the pods.
        checksum/job: {{ list .Values.job .Values.files | toJson | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ . | quote }}
      {{- end }}
      automountServiceAccountToken: false
      # A Service called "dslash" would otherwise give the job variables that start with DSLASH_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: dslash
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, /etc/dslash/job.toml]
          env:
            - name: DSLASH_INSTANCE
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - { name: DSLASH_HTTP, value: "0.0.0.0:9464" }
            - { name: DSLASH_LOG_FORMAT, value: json }
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - { name: http, containerPort: 9464 }
          # A restart cures nothing while an instance waits for Kafka, so only a rollout waits for /readyz.
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 150 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 10, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 2, timeoutSeconds: 2 }
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: job, mountPath: /etc/dslash, readOnly: true }
            - { name: state, mountPath: /var/tmp }
            {{- range $index, $name := .Values.secrets }}
            - { name: secret-{{ $index }}, mountPath: {{ printf "/run/secrets/%s" $name | quote }}, readOnly: true }
            {{- end }}
      volumes:
        - name: job
          configMap: { name: {{ include "dslash.name" . }} }
        {{- range $index, $name := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: { secretName: {{ $name | quote }}, defaultMode: 288 }
        {{- end }}
  {{- if not .Values.state.storageClass }}
        - name: state
          emptyDir: { sizeLimit: {{ .Values.state.size | quote }} }
  {{- else }}
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Delete, whenScaled: Delete }
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: {{ .Values.state.storageClass | quote }}
        resources: { requests: { storage: {{ .Values.state.size | quote }} } }
  {{- end }}
