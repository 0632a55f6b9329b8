apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sluice.serverLabels" . | nindent 4 }}
spec:
  # One process at a time can open the database.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "sluice.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "sluice.serverLabels" . | nindent 8 }}
      {{- /* Sluice reads its Configuration at start, so a new one has to make a new pod. */}}
      {{- $annotations := dict "checksum/config" (include "sluice.config" . | sha256sum) "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" }}
      annotations:
        {{- merge $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: sluice
      {{- include "sluice.pod" . | nindent 6 }}
      containers:
      - name: sluice
        {{- include "sluice.container" . | nindent 8 }}
        args:
        - serve
        - --data-dir=/var/lib/sluice/data
        - --config=/etc/sluice/config.yaml
        {{- range .Values.extraArgs }}
        - {{ quote . }}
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
        # Ready once the APIs answer through the host, even while a migration holds the scheduler back.
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
          periodSeconds: 2
          timeoutSeconds: 10
        {{- with .Values.resources }}
        resources:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        volumeMounts:
        - {name: data, mountPath: /var/lib/sluice}
        - {name: config, mountPath: /etc/sluice, readOnly: true}
      volumes:
      - name: data
        persistentVolumeClaim: {claimName: sluice-data}
      - name: config
        configMap: {name: sluice-config}
