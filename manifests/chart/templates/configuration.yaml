{{- /* ../../webhook/configuration.yaml, in the release's namespace. */}}
{{- $configuration := .Files.Get "files/configuration.yaml" | fromYaml }}
{{- range $configuration.webhooks }}
{{- $_ := set .clientConfig.service "namespace" $.Release.Namespace }}
{{- end }}
{{- if .Values.certManager }}
{{- $source := printf "%s/kube-hush-webhook" .Release.Namespace }}
{{- $_ := set $configuration.metadata "annotations" (dict "cert-manager.io/inject-ca-from" $source) }}
{{- end }}
{{ toYaml $configuration }}
