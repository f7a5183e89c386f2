apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: kube-hush
  labels:
    app.kubernetes.io/name: kube-hush
spec:
  # Pods with the sidecar share no label, so the port's name picks them out.
  namespaceSelector: {any: true}
  selector: {}
  podMetricsEndpoints:
    - port: hush-metrics
      relabelings:
        - {action: replace, targetLabel: job, replacement: kube-hush}
