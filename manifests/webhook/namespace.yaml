apiVersion: v1
kind: Namespace
metadata:
  name: kube-hush
  labels:
    pod-security.kubernetes.io/enforce: restricted
