# The webhook runs this image, and injects it.
image:
  repository: ""
  # The chart's appVersion, unless you set a tag or a digest.
  tag: ""
  # Such as sha256:0123…
  digest: ""
  # This and the Secrets are for the webhook's own pods. An operator's pod needs its own Secrets.
  pullPolicy: ""
imagePullSecrets: []

# Defaults for the pods' kube-hush/ annotations, such as {mode: observe, exclude: [secrets]}.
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

# For every object of the chart, and for the webhook's pods.
commonLabels: {}
serviceAccount:
  annotations: {}

# The rest is for the webhook's own pods.
replicas: 2
podAnnotations: {}
podLabels: {}
resources:
  requests: {cpu: 10m, memory: 16Mi}
  limits: {memory: 128Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# If this is empty, the pods prefer different nodes.
topologySpreadConstraints: []
priorityClassName: ""
podSecurityContext: {}
# Merged over a context that meets the `restricted` Pod Security Standard.
securityContext: {}
# Flags and variables of `kube-hush webhook`, such as --log-format=json.
extraArgs: []
extraEnv: []
