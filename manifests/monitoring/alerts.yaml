apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kube-hush
  labels:
    app.kubernetes.io/name: kube-hush
spec:
  groups:
    - name: kube-hush
      rules:
        - alert: KubeHushBypassed
          expr: |
            sum without (outcome) (kube_hush_request_duration_seconds_count) == 0
            unless sum without (kind) (kube_hush_upstream_errors_total) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: No request has reached kube-hush since it started.
            description: >-
              The operator beside {{ $labels.instance }} probably talks straight to the apiserver.
              Check its KUBECONFIG, or its KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT.

        - alert: KubeHushWatchDown
          expr: sum without (state) (kube_hush_watches{state=~"down|starting"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: kube-hush cannot keep a watch running.
            description: >-
              {{ $labels.instance }} forwards every request that {{ $value }} of its watches should
              cover. The operator works, but those savings are lost. --log-level debug shows why.

        - alert: KubeHushMismatch
          expr: kube_hush_mismatches_total > 0
          labels: {severity: warning}
          annotations:
            summary: A local answer would have differed from the apiserver's.
            description: >-
              In observe mode, {{ $labels.instance }} would have answered wrongly about
              {{ $labels.resource }}. Name it in --exclude before switching to --mode enforce.

        - alert: KubeHushUpstreamErrors
          expr: |
            sum without (kind) (rate(kube_hush_upstream_errors_total[5m]))
            > 0.1 * sum without (outcome) (rate(kube_hush_request_duration_seconds_count{outcome="forwarded"}[5m]))
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Over a tenth of kube-hush's forwards fail.
            description: >-
              {{ $labels.instance }} cannot reach the apiserver, or gets 5xx replies. The label kind
              of kube_hush_upstream_errors_total tells which.

        - alert: KubeHushHotLoop
          expr: |
            sum without (verb, reason) (rate(kube_hush_forwarded_requests_total{
              verb=~"create|update|patch|delete", reason=~"new|changed|unproven|in_flight"
            }[5m])) > 2
          for: 30m
          labels: {severity: info}
          annotations:
            summary: An operator keeps changing one kind of object.
            description: >-
              {{ $labels.instance }} forwards {{ $value | humanize }} writes a second to
              {{ $labels.resource }}. `kube-hush report` names the objects and the cause.

        - alert: KubeHushFlood
          expr: kube_hush_flood_requests_per_second{kind!="pile_up"} > 10
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: An operator is flooding the apiserver.
            description: >-
              {{ $labels.instance }} forwards {{ $value | humanize }} requests a second in a
              {{ $labels.kind }}. `kube-hush report` begins with the object, the cause and a remedy.

        - alert: KubeHushPileUp
          expr: kube_hush_flood_objects{kind="pile_up"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: An operator keeps creating more objects or Events than it deletes.
            description: >-
              They can fill etcd, and --calm does not slow that. `kube-hush report` on
              {{ $labels.instance }} begins with the resource and its total.
