# What the webhook needs to make its own certificate: two named objects, to get and to patch.
# The Secret starts empty, because a right to create cannot be limited to one name.
apiVersion: v1
kind: Secret
metadata:
  name: kube-hush-webhook-ca
  labels: {app.kubernetes.io/component: own-certificate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-hush-webhook
  labels: {app.kubernetes.io/component: own-certificate}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kube-hush-webhook-ca]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-hush-webhook
  labels: {app.kubernetes.io/component: own-certificate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-hush-webhook}
subjects:
  - {kind: ServiceAccount, name: kube-hush-webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-hush-webhook
  labels: {app.kubernetes.io/component: own-certificate}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [kube-hush]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-hush-webhook
  labels: {app.kubernetes.io/component: own-certificate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-hush-webhook}
subjects:
  - {kind: ServiceAccount, name: kube-hush-webhook}
