# The rights that a kubebuilder project usually has.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: site-operator
rules:
  - apiGroups: [kube-hush.example]
    resources: [sites]
    verbs: &all [get, list, watch, create, update, patch, delete]
  - apiGroups: [kube-hush.example]
    resources: [sites/status]
    verbs: [get, update, patch]
  - apiGroups: [kube-hush.example]
    resources: [sites/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: *all
  - apiGroups: [apps]
    resources: [deployments]
    verbs: *all
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: site-operator-leader-election
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
