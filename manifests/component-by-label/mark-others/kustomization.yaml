# ../../component passes over what has this mark, and the parent then takes it off again.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      kind: Deployment
      labelSelector: kube-hush/inject notin (enabled, true)
    patch: |
      {apiVersion: apps/v1, kind: Deployment, metadata: {name: any, labels: {kube-hush/not-chosen: "true"}}}
