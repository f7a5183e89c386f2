# Cases for `promtool test rules`. In each, the workload `bad` has the fault and the others do not.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'kube_hush_request_duration_seconds_count{namespace="ops",workload="bad",outcome="local"}', values: 0+0x30}
      - {series: 'kube_hush_request_duration_seconds_count{namespace="ops",workload="bad",outcome="forwarded"}', values: 0+0x30}
      - {series: 'kube_hush_upstream_errors_total{namespace="ops",workload="bad",kind="not_sent"}', values: 0+0x30}
      - {series: 'kube_hush_request_duration_seconds_count{instance="quiet",outcome="local"}', values: 0+0x30}
      - {series: 'kube_hush_request_duration_seconds_count{instance="quiet",outcome="forwarded"}', values: 3+0x30}
      - {series: 'kube_hush_upstream_errors_total{instance="quiet",kind="not_sent"}', values: 0+0x30}
      - {series: 'kube_hush_request_duration_seconds_count{instance="cut-off",outcome="forwarded"}', values: 0+0x30}
      - {series: 'kube_hush_upstream_errors_total{instance="cut-off",kind="not_sent"}', values: 1+1x30}
    alert_rule_test:
      - eval_time: 14m
        alertname: KubeHushBypassed
      - eval_time: 16m
        alertname: KubeHushBypassed
        exp_alerts:
          - exp_labels: {namespace: ops, workload: bad, severity: warning}
            exp_annotations: {summary: "ops/bad has sent no request to kube-hush."}

  - interval: 1m
    input_series:
      - {series: 'kube_hush_watches{namespace="ops",workload="bad",state="down"}', values: 1+0x30}
      - {series: 'kube_hush_watches{instance="never-up",state="starting"}', values: 1+0x30}
      - {series: 'kube_hush_watches{instance="blip",state="down"}', values: 1+0x5 0+0x25}
      - {series: 'kube_hush_watches{instance="blip",state="running"}', values: 5+0x30}
    alert_rule_test:
      - eval_time: 14m
        alertname: KubeHushWatchDown
      - eval_time: 16m
        alertname: KubeHushWatchDown
        exp_alerts:
          - exp_labels: {namespace: ops, workload: bad, severity: warning}
            exp_annotations: {summary: "ops/bad loses savings, since a watch of kube-hush is down."}
          # It is scraped without the PodMonitor's labels.
          - exp_labels: {instance: never-up, severity: warning}
            exp_annotations: {summary: "never-up loses savings, since a watch of kube-hush is down."}

  - interval: 1m
    input_series:
      - {series: 'kube_hush_mismatches_total{namespace="ops",workload="bad",resource="pods"}', values: _x5 1+0x30}
      - {series: 'kube_hush_mismatches_total{instance="good",resource="pods"}', values: 0+0x30}
    alert_rule_test:
      - eval_time: 4m
        alertname: KubeHushMismatch
      - eval_time: 6m
        alertname: KubeHushMismatch
        exp_alerts:
          - exp_labels: {namespace: ops, workload: bad, resource: pods, severity: warning}
            exp_annotations: {summary: "ops/bad would have got a wrong answer from kube-hush."}

  - interval: 1m
    input_series:
      - {series: 'kube_hush_upstream_errors_total{namespace="ops",workload="bad",kind="not_sent"}', values: 0+20x30}
      - {series: 'kube_hush_request_duration_seconds_count{namespace="ops",workload="bad",outcome="forwarded"}', values: 9+0x30}
      - {series: 'kube_hush_upstream_errors_total{instance="rare",kind="server_error"}', values: 0+1x30}
      - {series: 'kube_hush_request_duration_seconds_count{instance="rare",outcome="forwarded"}', values: 0+100x30}
      - {series: 'kube_hush_upstream_errors_total{instance="idle",kind="not_sent"}', values: 0+0x30}
      - {series: 'kube_hush_request_duration_seconds_count{instance="idle",outcome="forwarded"}', values: 9+0x30}
    alert_rule_test:
      - eval_time: 9m
        alertname: KubeHushUpstreamErrors
      - eval_time: 15m
        alertname: KubeHushUpstreamErrors
        exp_alerts:
          - exp_labels: {namespace: ops, workload: bad, severity: warning}
            exp_annotations: {summary: "ops/bad gets errors for over a tenth of its forwarded requests."}

  - interval: 1m
    input_series:
      - {series: 'kube_hush_forwarded_requests_total{namespace="ops",workload="bad",verb="patch",resource="pods",reason="new"}', values: 0+100x60}
      - {series: 'kube_hush_forwarded_requests_total{namespace="ops",workload="bad",verb="update",resource="pods",reason="changed"}', values: 0+100x60}
      - {series: 'kube_hush_forwarded_requests_total{instance="rollout",verb="patch",resource="pods",reason="new"}', values: 0+900x10 9000+0x50}
      - {series: 'kube_hush_forwarded_requests_total{instance="reader",verb="get",resource="pods",reason="new"}', values: 0+900x60}
      - {series: 'kube_hush_forwarded_requests_total{instance="leader",verb="update",resource="leases",reason="always_forwarded"}', values: 0+900x60}
    alert_rule_test:
      - eval_time: 29m
        alertname: KubeHushHotLoop
      - eval_time: 40m
        alertname: KubeHushHotLoop
        exp_alerts:
          - exp_labels: {namespace: ops, workload: bad, resource: pods, severity: info}
            exp_annotations: {summary: "ops/bad keeps changing pods."}

  - interval: 1m
    input_series:
      - {series: 'kube_hush_flood_requests_per_second{namespace="ops",workload="bad",kind="fight"}', values: 90+0x30}
      - {series: 'kube_hush_flood_requests_per_second{instance="calmed",kind="loop"}', values: 90 4+0x29}
      - {series: 'kube_hush_flood_requests_per_second{instance="piling",kind="pile_up"}', values: 90+0x30}
    alert_rule_test:
      - eval_time: 1m
        alertname: KubeHushFlood
      - eval_time: 3m
        alertname: KubeHushFlood
        exp_alerts:
          - exp_labels: {namespace: ops, workload: bad, kind: fight, severity: warning}
            exp_annotations: {summary: "ops/bad is flooding the apiserver."}

  - interval: 1m
    input_series:
      - {series: 'kube_hush_flood_objects{namespace="ops",workload="bad",kind="pile_up"}', values: 1+0x30}
      - {series: 'kube_hush_flood_objects{instance="install",kind="pile_up"}', values: 1+0x5 0+0x25}
      - {series: 'kube_hush_flood_objects{instance="looping",kind="loop"}', values: 1+0x30}
    alert_rule_test:
      - eval_time: 14m
        alertname: KubeHushPileUp
      - eval_time: 16m
        alertname: KubeHushPileUp
        exp_alerts:
          - exp_labels: {namespace: ops, workload: bad, kind: pile_up, severity: warning}
            exp_annotations: {summary: "ops/bad keeps creating more objects or Events than it deletes."}
