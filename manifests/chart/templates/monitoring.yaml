{{- $objects := list }}
{{- if .Values.monitoring.podMonitor }}
{{- $objects = append $objects (.Files.Get "files/pod-monitor.yaml" | fromYaml) }}
{{- end }}
{{- if .Values.monitoring.alerts }}
{{- $objects = append $objects (.Files.Get "files/alerts.yaml" | fromYaml) }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
{{- $metadata := dict "name" "kube-hush-dashboard" "labels" (dict "grafana_dashboard" "1") }}
{{- $data := dict "kube-hush.json" (.Files.Get "files/dashboard.json") }}
{{- $objects = append $objects (dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" $metadata "data" $data) }}
{{- end }}
{{- range $objects }}
{{- $_ := set .metadata "namespace" $.Release.Namespace }}
{{- $_ = mergeOverwrite .metadata.labels $.Values.monitoring.labels }}
{{- include "kube-hush.addLabels" (list .metadata $.Values.commonLabels) }}
---
{{ toYaml . }}
{{- end }}
