{{/* A cluster has one Sluice, so no name or label depends on the release. */}}
{{- define "sluice.labels" -}}
app.kubernetes.io/name: sluice
{{- end }}

{{/* The Service that Sluice maintains selects these. */}}
{{- define "sluice.serverLabels" -}}
{{ include "sluice.labels" . }}
app.kubernetes.io/component: server
{{- end }}

{{/* A Configuration that was pasted whole keeps its own apiVersion. */}}
{{- define "sluice.config" -}}
{{- $file := .Values.configFile | default "" | fromYaml }}
{{- with $file.Error }}{{ fail (print "configFile: " .) }}{{ end }}
{{- if and $file .Values.config }}{{ fail "set config or configFile, not both" }}{{ end -}}
{{ merge (deepCopy (.Values.config | default $file)) (dict "apiVersion" "sluice.dev/v1alpha1" "kind" "Configuration") | toYaml }}
{{- end }}

{{/* Empty if the Configuration has no autoscaler. */}}
{{- define "sluice.autoscalerMode" -}}
{{- with (include "sluice.config" . | fromYaml).clusterAutoscaler }}{{ if .enabled }}{{ .mode | default "Builtin" }}{{ end }}{{ end }}
{{- end }}

{{/* What the server's pod and the uninstaller's share. */}}
{{- define "sluice.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
enableServiceLinks: false
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $field }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* What their containers share. */}}
{{- define "sluice.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}
