{{- /* The account, its rights and its certificate, from the files of the Kustomize install. */}}
{{- $files := list "account" (ternary "webhook-certificate" "own-certificate" .Values.certManager) }}
{{- if .Values.readLimits }}
{{- $files = append $files "limits" }}
{{- end }}
{{- range $files }}
{{- range $.Files.Get (printf "files/%s.yaml" .) | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- if not (hasPrefix "Cluster" $object.kind) }}
{{- $_ := set $object.metadata "namespace" $.Release.Namespace }}
{{- end }}
{{- include "kube-hush.addLabels" (list $object.metadata $.Values.commonLabels) }}
{{- /* `helm upgrade --reuse-values` from a chart without this value leaves it unset. */}}
{{- $annotations := ($.Values.serviceAccount).annotations }}
{{- if and $annotations (eq $object.kind "ServiceAccount") }}
{{- $_ := set $object.metadata "annotations" $annotations }}
{{- end }}
{{- range $object.subjects }}
{{- $_ := set . "namespace" $.Release.Namespace }}
{{- end }}
{{- if dig "spec" "dnsNames" nil $object }}
{{- $_ := set $object.spec "dnsNames" (list (printf "kube-hush-webhook.%s.svc" $.Release.Namespace)) }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
