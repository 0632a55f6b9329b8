apiVersion: v2
name: sluice
description: Job queues and quotas for Kubernetes, in one binary
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [batch, jobs, kueue, queue, quota]
