# Two, because whoever can make a Job in a namespace can read its Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: shotclock
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shotclock-runs
  labels: {pod-security.kubernetes.io/enforce: restricted}
