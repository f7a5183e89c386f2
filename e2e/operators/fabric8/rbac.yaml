apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: site-operator
rules:
  - apiGroups: [kube-hush.example]
    resources: [sites]
    verbs: [get, list, watch]
  - apiGroups: [kube-hush.example]
    resources: [sites/status]
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch]
