# The webhook runs this image, and injects it. Its tag is the chart's appVersion unless you set one.
image:
  repository: ""
  tag: ""
# For the webhook's own pods. An operator's pod needs its own.
imagePullSecrets: []

# Defaults for the pods' kube-hush/ annotations, such as {preset: quiet}.
sidecar: {}

# Whether the webhook may list LimitRanges and ResourceQuotas, to fit each sidecar to them.
readLimits: true

# Whether cert-manager issues the webhook's certificate. Otherwise the webhook makes its own.
certManager: false

monitoring:
  # These two need the Prometheus Operator.
  podMonitor: false
  alerts: false
  # A ConfigMap with the label that Grafana's dashboard sidecar looks for.
  dashboard: false
  # For all three, if your Prometheus selects its objects by a label.
  labels: {}

replicas: 2
resources:
  requests: {cpu: 10m, memory: 16Mi}
  limits: {memory: 128Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
priorityClassName: ""
