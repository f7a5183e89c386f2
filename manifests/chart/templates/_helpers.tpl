{{- /* The image that the webhook runs and injects. */}}
{{- define "kube-hush.image" }}
{{- $image := .Values.image }}
{{- if and $image.digest (contains "@" $image.tag) }}
{{- fail "image.tag has a digest already; give it there or in image.digest" }}
{{- end }}
{{- required "set image.repository to where you have pushed the image" $image.repository }}
{{- if or $image.tag (not $image.digest) }}:{{ default .Chart.AppVersion $image.tag }}{{ end }}
{{- with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- /* One of the values under `sidecar`, as the text of an annotation. */}}
{{- define "kube-hush.annotation" }}
{{- if kindIs "string" . }}
{{- . }}
{{- else if kindIs "slice" . }}
{{- join "," . }}
{{- else }}
{{- /* Printed in any other way, a large number would get an exponent. */}}
{{- toJson . }}
{{- end }}
{{- end }}

{{- /* Takes a list of metadata and labels, and adds the labels. Those that it has stay, since selectors use them. */}}
{{- define "kube-hush.addLabels" }}
{{- $metadata := first . }}
{{- with last . }}
{{- $_ := set $metadata "labels" (merge (default dict $metadata.labels) .) }}
{{- end }}
{{- end }}
