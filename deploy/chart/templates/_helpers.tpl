{{/* A cluster has one Sluice, so no name depends on the release. */}}
{{- define "sluice.labels" -}}
app.kubernetes.io/name: sluice
{{- end }}

{{/* These select the server's pods and no others, not even Kueue's. The Service that Sluice maintains uses them too. */}}
{{- define "sluice.selectorLabels" -}}
{{- if .Values.kueueNames -}}
sluice.dev/component: server
{{- else -}}
{{ include "sluice.labels" . }}
app.kubernetes.io/component: server
{{- end }}
{{- end }}

{{/* What Kueue's chart puts on all that it makes, and the label by which sluice migrate tells the two apart. */}}
{{- define "sluice.kueueLabels" -}}
app.kubernetes.io/part-of: sluice
app.kubernetes.io/name: kueue
app.kubernetes.io/instance: {{ quote .Release.Name }}
control-plane: controller-manager
{{- end }}

{{/* On the Deployment and its pods. */}}
{{- define "sluice.serverLabels" -}}
{{ include "sluice.selectorLabels" . }}
{{- if .Values.kueueNames }}
{{ include "sluice.kueueLabels" . }}
app.kubernetes.io/component: controller
{{- end }}
{{- end }}

{{- define "sluice.metricsServiceLabels" -}}
{{ include (ternary "sluice.kueueLabels" "sluice.labels" .Values.kueueNames) . }}
app.kubernetes.io/component: metrics-service
{{- end }}

{{- define "sluice.deploymentName" }}{{ ternary "kueue-controller-manager" "sluice" .Values.kueueNames }}{{ end }}
{{- define "sluice.configMapName" }}{{ ternary "kueue-manager-config" "sluice-config" .Values.kueueNames }}{{ end }}
{{- define "sluice.configKey" }}{{ ternary "controller_manager_config.yaml" "config.yaml" .Values.kueueNames }}{{ end }}

{{/* A Configuration that was pasted whole keeps its own apiVersion. */}}
{{- define "sluice.config" -}}
{{- $config := .Values.config | default dict }}
{{- range $value, $text := dict "configFile" .Values.configFile "managerConfig.controllerManagerConfigYaml" (.Values.managerConfig).controllerManagerConfigYaml }}
{{- $file := $text | default "" | fromYaml }}
{{- with $file.Error }}{{ fail (print $value ": " .) }}{{ end }}
{{- if and $file $config }}{{ fail "set only one of config, configFile and managerConfig.controllerManagerConfigYaml" }}{{ end }}
{{- $config = $file | default $config }}
{{- end }}
{{- if and $config.namespace (ne (toString $config.namespace) .Release.Namespace) }}
{{- fail (printf "the Configuration has the namespace %v, and the release has %s: take it out of the Configuration" $config.namespace .Release.Namespace) }}
{{- end -}}
{{ merge (deepCopy $config) (dict "apiVersion" "sluice.dev/v1alpha1" "kind" "Configuration") | toYaml }}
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

{{/* How a PodMonitor or a ServiceMonitor reaches /metrics. */}}
{{- define "sluice.scrape" -}}
port: https
scheme: https
authorization:
  credentials: {name: sluice-metrics, key: token}
tlsConfig:
  serverName: sluice.{{ .Release.Namespace }}.svc
  ca:
    configMap: {name: sluice-ca, key: ca.crt}
{{- end }}
