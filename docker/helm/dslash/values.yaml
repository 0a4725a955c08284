# The text of the job file. It is required: --set-file job=job.toml
# Leave `runtime.http`, `runtime.instance` and `runtime.state_dir` out of it.
job: ""

# More files for the job's folder, such as a schema, by name.
files: {}

# Up to one for each input partition has work to do.
replicas: 2

# Build it from docker/Dockerfile, and push it to a registry of yours. The tag defaults to the chart's appVersion.
image:
  repository: dslash
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each key of these Secrets is a file, which the job reads as "${file:/run/secrets/SECRET/KEY}".
secrets: []

# As a container has it, for the job's "${NAME}".
env: []

# There is a worker for each core of the limit. Windows may take half of the memory, and buffers take `runtime.memory`.
resources:
  requests: { cpu: "2", memory: 1Gi }
  limits: { cpu: "2", memory: 1Gi }

# Where state spills to. It is only a cache, so the node's disk will do. With a storage class, each pod has a claim.
state:
  size: 10Gi
  storageClass: ""

# These two need the Prometheus Operator, which may select them by their labels.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
  # Also scrape /metrics/results, for a job with `output.prometheus`.
  results: false
alerts:
  enabled: false
  labels: {}

serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
