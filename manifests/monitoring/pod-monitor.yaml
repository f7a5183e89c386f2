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
        # The label `workload` is the name of the pod's controller, or of a pod that has none.
        # The Prometheus Operator adds `namespace` and `pod`.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_controller_name, __meta_kubernetes_pod_name]
          regex: ";?([^;]+).*"
          targetLabel: workload
        # A Deployment, or an Argo Rollout, names its ReplicaSet after itself and a hash.
        - action: replace
          sourceLabels:
            - __meta_kubernetes_pod_controller_kind
            - workload
            - __meta_kubernetes_pod_label_pod_template_hash
            - __meta_kubernetes_pod_label_rollouts_pod_template_hash
          regex: "ReplicaSet;(.+)-[^-;]+;(.+;.*|;.+)"
          targetLabel: workload
        # A CronJob names its Job after itself and the time in minutes.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_controller_kind, workload]
          regex: "Job;(.+)-[0-9]{8}"
          targetLabel: workload
