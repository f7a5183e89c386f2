# As ../component, but only for the Deployments that are labelled kube-hush/inject: enabled.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - mark-others
  - ../component
patches:
  - target: {kind: Deployment, labelSelector: kube-hush/not-chosen}
    patch: |
      - {op: remove, path: /metadata/labels/kube-hush~1not-chosen}
