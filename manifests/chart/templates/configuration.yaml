{{- /* The webhook's registration, for the release's namespace. */}}
{{- $configuration := .Files.Get "files/configuration.yaml" | fromYaml }}
{{- $live := lookup $configuration.apiVersion $configuration.kind "" $configuration.metadata.name }}
{{- range $webhook := $configuration.webhooks }}
{{- $_ := set .clientConfig.service "namespace" $.Release.Namespace }}
{{- /* A selector that AKS has already added to is kept, since any other value would conflict. */}}
{{- range $live.webhooks }}
{{- if and $webhook.namespaceSelector (eq .name $webhook.name) (contains "kubernetes.azure.com/" (toJson .namespaceSelector)) }}
{{- $_ := set $webhook "namespaceSelector" .namespaceSelector }}
{{- end }}
{{- end }}
{{- end }}
{{- if .Values.certManager }}
{{- $source := printf "%s/kube-hush-webhook" .Release.Namespace }}
{{- $_ := set $configuration.metadata.annotations "cert-manager.io/inject-ca-from" $source }}
{{- end }}
{{- include "kube-hush.addLabels" (list $configuration.metadata .Values.commonLabels) }}
{{ toYaml $configuration }}
