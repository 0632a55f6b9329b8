{{- $etcd := .Values.etcd }}
{{- if not $etcd.servers }}
{{- if gt (int .Values.replicas) 1 }}{{ fail "replicas: several need etcd.servers, because one process at a time can open the bbolt file" }}{{ end }}
{{- if or $etcd.prefix $etcd.caSecretName $etcd.clientSecretName }}{{ fail "etcd: its other values have no effect without etcd.servers" }}{{ end }}
{{- end }}
{{- /* A rolling update would put two databases behind one Service. */}}
{{- $database := empty $etcd.servers | ternary "" ($etcd.prefix | default "/sluice") }}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace (include "sluice.deploymentName" .) }}
{{- if and (dig "spec" "replicas" 0 .) (ne $database (dig "metadata" "annotations" "sluice.dev/etcd-prefix" "" .)) }}
{{- fail "etcd: these values name another database; scale the Deployment to 0, move the data with `sluice db copy` or `sluice restore`, and upgrade then" }}
{{- end }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "sluice.deploymentName" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sluice.serverLabels" . | nindent 4 }}
  {{- with $database }}
  annotations:
    sluice.dev/etcd-prefix: {{ quote . }}
  {{- end }}
spec:
  {{- if $etcd.servers }}
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- else }}
  # One process at a time can open the database.
  replicas: {{ .Values.replicas }}
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels:
      {{- include "sluice.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "sluice.serverLabels" . | nindent 8 }}
      {{- /* Sluice reads its Configuration at start, so a new one has to make a new pod. */}}
      {{- $annotations := dict "checksum/config" (include "sluice.config" . | sha256sum) "cluster-autoscaler.kubernetes.io/safe-to-evict" (gt (int .Values.replicas) 1 | toString) }}
      annotations:
        {{- merge $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: sluice
      {{- include "sluice.pod" . | nindent 6 }}
      {{- if $etcd.servers }}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            {{- include "sluice.selectorLabels" . | nindent 12 }}
      {{- end }}
      containers:
      - name: {{ ternary "manager" "sluice" .Values.kueueNames }}
        {{- include "sluice.container" . | nindent 8 }}
        args:
        - serve
        - --data-dir=/var/lib/sluice/data
        - --config=/etc/sluice/{{ include "sluice.configKey" . }}
        {{- if .Values.kueueNames }}
        - --pod-selector=sluice.dev/component=server
        {{- end }}
        {{- if $etcd.servers }}
        - {{ join "," $etcd.servers | printf "--etcd-servers=%s" | quote }}
        - --advertise-address=$(POD_IP)
        {{- end }}
        {{- with $etcd.prefix }}
        - {{ printf "--etcd-prefix=%s" . | quote }}
        {{- end }}
        {{- if $etcd.caSecretName }}
        - --etcd-cafile=/etc/etcd/ca/ca.crt
        {{- end }}
        {{- if $etcd.clientSecretName }}
        - --etcd-certfile=/etc/etcd/client/tls.crt
        - --etcd-keyfile=/etc/etcd/client/tls.key
        {{- end }}
        {{- if .Values.estimators.secretName }}
        - --enable-scheduler-estimator
        - --scheduler-estimator-ca-file=/etc/estimators/ca.crt
        - --scheduler-estimator-cert-file=/etc/estimators/tls.crt
        - --scheduler-estimator-key-file=/etc/estimators/tls.key
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        {{- if $etcd.servers }}
        env:
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        # The host goes on sending requests for a moment after a pod has left the Service.
        lifecycle:
          preStop:
            sleep: {seconds: 5}
        {{- end }}
        ports:
        - {name: https, containerPort: 10351}
        # Before the port opens, the whole database is verified, and a migration may have to remove Kueue's CRDs.
        startupProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          periodSeconds: 2
          timeoutSeconds: 10
          failureThreshold: 300
        livenessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          timeoutSeconds: 10
          failureThreshold: 6
        {{- if $etcd.servers }}
        # Ready while it serves, whether it leads or not. Without etcd its webhooks still answer, which running Jobs need.
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: "/readyz?exclude=storage-writer"}
        {{- else }}
        # Ready once the APIs answer through the host, even while a migration holds the scheduler back.
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
        {{- end }}
          periodSeconds: 2
          timeoutSeconds: 10
        {{- with .Values.resources }}
        resources:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        volumeMounts:
        - {name: data, mountPath: /var/lib/sluice}
        - {name: config, mountPath: /etc/sluice, readOnly: true}
        {{- if $etcd.caSecretName }}
        - {name: etcd-ca, mountPath: /etc/etcd/ca, readOnly: true}
        {{- end }}
        {{- if $etcd.clientSecretName }}
        - {name: etcd-client, mountPath: /etc/etcd/client, readOnly: true}
        {{- end }}
        {{- if .Values.estimators.secretName }}
        - {name: estimators, mountPath: /etc/estimators, readOnly: true}
        {{- end }}
      volumes:
      {{- with .Values.estimators.secretName }}
      - name: estimators
        secret:
          secretName: {{ quote . }}
      {{- end }}
      {{- with $etcd.caSecretName }}
      - name: etcd-ca
        secret:
          secretName: {{ quote . }}
          items: [{key: ca.crt, path: ca.crt}]
      {{- end }}
      {{- with $etcd.clientSecretName }}
      - name: etcd-client
        secret:
          secretName: {{ quote . }}
      {{- end }}
      - name: data
        {{- if $etcd.servers }}
        emptyDir: {}
        {{- else }}
        persistentVolumeClaim: {claimName: sluice-data}
        {{- end }}
      - name: config
        configMap: {name: {{ include "sluice.configMapName" . }}}
