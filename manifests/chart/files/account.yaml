apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-hush-webhook
