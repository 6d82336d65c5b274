apiVersion: v1
kind: Namespace
metadata:
  name: mountguard
  labels:
    pod-security.kubernetes.io/enforce: restricted
