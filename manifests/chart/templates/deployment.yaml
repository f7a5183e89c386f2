{{- /* ../../webhook/deployment.yaml, with the values. */}}
{{- $repository := required "set image.repository to where you have pushed the image" .Values.image.repository }}
{{- $image := printf "%s:%s" $repository (default .Chart.AppVersion .Values.image.tag) }}
{{- range .Files.Get "files/deployment.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "namespace" $.Release.Namespace }}
{{- if eq $object.kind "Deployment" }}
{{- $pod := $object.spec.template.spec }}
{{- $webhook := first $pod.containers }}
{{- $arguments := $webhook.args }}
{{- range $name, $value := $.Values.sidecar }}
{{- $arguments = append $arguments (printf "--set=%s=%v" $name $value) }}
{{- end }}
{{- if $.Values.certManager }}
{{- $arguments = concat $arguments (list "--tls-cert=/etc/kube-hush/tls.crt" "--tls-key=/etc/kube-hush/tls.key") }}
{{- $_ = set $webhook "volumeMounts" (list (dict "name" "tls" "mountPath" "/etc/kube-hush" "readOnly" true)) }}
{{- $_ = set $pod "volumes" (list (dict "name" "tls" "secret" (dict "secretName" "kube-hush-webhook-tls"))) }}
{{- end }}
{{- $_ = set $object.spec "replicas" $.Values.replicas }}
{{- $_ = set $webhook "args" $arguments }}
{{- $_ = set $webhook "image" $image }}
{{- $_ = set (first $webhook.env) "value" $image }}
{{- $_ = set $webhook "resources" $.Values.resources }}
{{- range $field, $value := pick $.Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{- $_ = set $pod $field $value }}
{{- end }}
{{- end }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
