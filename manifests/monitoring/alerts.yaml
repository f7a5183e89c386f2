# Each summary begins with the labels `namespace` and `workload`, which pod-monitor.yaml provides,
# or without them with the proxy's address.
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
            summary: >-
              {{ with $labels.workload }}{{ $labels.namespace }}/{{ . }}{{ else }}{{ $labels.instance }}{{ end }}
              has sent no request to kube-hush.
            description: >-
              The operator in {{ or $labels.pod $labels.instance }} probably talks straight to the apiserver.
              Check its KUBECONFIG, or its KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT.

        - alert: KubeHushWatchDown
          expr: sum without (state) (kube_hush_watches{state=~"down|starting"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ with $labels.workload }}{{ $labels.namespace }}/{{ . }}{{ else }}{{ $labels.instance }}{{ end }}
              loses savings, since a watch of kube-hush is down.
            description: >-
              The proxy in {{ or $labels.pod $labels.instance }} forwards every request that
              {{ $value }} of its watches should cover. The operator works. --log-level debug shows why.

        - alert: KubeHushMismatch
          expr: kube_hush_mismatches_total > 0
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ with $labels.workload }}{{ $labels.namespace }}/{{ . }}{{ else }}{{ $labels.instance }}{{ end }}
              would have got a wrong answer from kube-hush.
            description: >-
              In observe mode, the proxy in {{ or $labels.pod $labels.instance }} would have answered wrongly
              about {{ $labels.resource }}. Name it in --exclude before switching to --mode enforce.

        - alert: KubeHushUpstreamErrors
          expr: |
            sum without (kind) (rate(kube_hush_upstream_errors_total[5m]))
            > 0.1 * sum without (outcome) (rate(kube_hush_request_duration_seconds_count{outcome="forwarded"}[5m]))
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ with $labels.workload }}{{ $labels.namespace }}/{{ . }}{{ else }}{{ $labels.instance }}{{ end }}
              gets errors for over a tenth of its forwarded requests.
            description: >-
              The proxy in {{ or $labels.pod $labels.instance }} cannot reach the apiserver, or gets 5xx
              replies. The label kind of kube_hush_upstream_errors_total tells which.

        - alert: KubeHushHotLoop
          expr: |
            sum without (verb, reason) (rate(kube_hush_forwarded_requests_total{
              verb=~"create|update|patch|delete", reason=~"new|changed|unproven|in_flight"
            }[5m])) > 2
          for: 30m
          labels: {severity: info}
          annotations:
            summary: >-
              {{ with $labels.workload }}{{ $labels.namespace }}/{{ . }}{{ else }}{{ $labels.instance }}{{ end }}
              keeps changing {{ $labels.resource }}.
            description: >-
              The proxy in {{ or $labels.pod $labels.instance }} forwards {{ $value | humanize }} such writes a second.
              `kube-hush report{{ with $labels.namespace }} -n {{ . }}{{ end }}` names the objects and the cause.

        - alert: KubeHushFlood
          expr: kube_hush_flood_requests_per_second{kind!="pile_up"} > 10
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ with $labels.workload }}{{ $labels.namespace }}/{{ . }}{{ else }}{{ $labels.instance }}{{ end }}
              is flooding the apiserver.
            description: >-
              The proxy in {{ or $labels.pod $labels.instance }} forwards {{ $value | humanize }} requests a second
              in a {{ $labels.kind }}. `kube-hush report{{ with $labels.namespace }} -n {{ . }}{{ end }}`
              begins with the object, the cause and a remedy.

        - alert: KubeHushPileUp
          expr: kube_hush_flood_objects{kind="pile_up"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ with $labels.workload }}{{ $labels.namespace }}/{{ . }}{{ else }}{{ $labels.instance }}{{ end }}
              keeps creating more objects or Events than it deletes.
            description: >-
              They can fill etcd, and --calm does not slow that.
              `kube-hush report{{ with $labels.namespace }} -n {{ . }}{{ end }}` begins with the resource and its total.
