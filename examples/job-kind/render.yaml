apiVersion: example.com/v1
kind: Render
metadata:
  name: sunrise
  labels: {kueue.x-k8s.io/queue-name: main}
spec:
  frames: 2
  pod:
    spec:
      containers:
        - name: render
          image: busybox
          resources: {requests: {cpu: 10m}}
