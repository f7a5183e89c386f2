{{- /* The Deployment, the Service and the PodDisruptionBudget, with the values. */}}
{{- $image := include "kube-hush.image" . }}
{{- range .Files.Get "files/deployment.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "namespace" $.Release.Namespace }}
{{- include "kube-hush.addLabels" (list $object.metadata $.Values.commonLabels) }}
{{- if eq $object.kind "Deployment" }}
{{- $_ = set $object.spec "replicas" $.Values.replicas }}

{{- $metadata := $object.spec.template.metadata }}
{{- include "kube-hush.addLabels" (list $metadata $.Values.podLabels) }}
{{- include "kube-hush.addLabels" (list $metadata $.Values.commonLabels) }}
{{- with $.Values.podAnnotations }}
{{- $_ = set $metadata "annotations" . }}
{{- end }}

{{- $pod := $object.spec.template.spec }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
{{- with get $.Values $field }}
{{- $_ = set $pod $field . }}
{{- end }}
{{- end }}
{{- with $.Values.podSecurityContext }}
{{- $_ = set $pod "securityContext" . }}
{{- end }}

{{- $webhook := first $pod.containers }}
{{- $arguments := $webhook.args }}
{{- range $name, $value := $.Values.sidecar }}
{{- $arguments = append $arguments (printf "--set=%s=%s" $name (include "kube-hush.annotation" $value)) }}
{{- end }}
{{- if $.Values.certManager }}
{{- $arguments = concat $arguments (list "--tls-cert=/etc/kube-hush/tls.crt" "--tls-key=/etc/kube-hush/tls.key") }}
{{- $_ = set $webhook "volumeMounts" (list (dict "name" "tls" "mountPath" "/etc/kube-hush" "readOnly" true)) }}
{{- $_ = set $pod "volumes" (list (dict "name" "tls" "secret" (dict "secretName" "kube-hush-webhook-tls"))) }}
{{- end }}
{{- $_ = set $webhook "args" (concat $arguments (default list $.Values.extraArgs)) }}
{{- $_ = set $webhook "image" $image }}
{{- with $.Values.image.pullPolicy }}
{{- $_ = set $webhook "imagePullPolicy" . }}
{{- end }}
{{- $_ = set (first $webhook.env) "value" $image }}
{{- $_ = set $webhook "env" (concat $webhook.env (default list $.Values.extraEnv)) }}
{{- $_ = set $webhook "resources" $.Values.resources }}
{{- range $field, $value := $.Values.securityContext }}
{{- $_ = set $webhook.securityContext $field $value }}
{{- end }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
