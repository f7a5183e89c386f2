# Lets the webhook fit each sidecar to its namespace. Without this it goes by the pod's own containers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-hush-webhook-limits
rules:
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-hush-webhook-limits
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-hush-webhook-limits}
subjects:
  - {kind: ServiceAccount, name: kube-hush-webhook}
