# If this fails, the release stays, and so does the pod with its log.
apiVersion: batch/v1
kind: Job
metadata:
  name: sluice-uninstall
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    # After its permissions.
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "sluice.labels" . | nindent 8 }}
        app.kubernetes.io/component: uninstall
    spec:
      restartPolicy: Never
      serviceAccountName: sluice-uninstall
      {{- include "sluice.pod" . | nindent 6 }}
      containers:
      - name: uninstall
        {{- include "sluice.container" . | nindent 8 }}
        args: [uninstall, {{ printf "--namespace=%s" .Release.Namespace }}, --yes]
        resources:
          requests: {cpu: 50m, memory: 64Mi}
