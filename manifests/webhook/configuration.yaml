apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kube-hush
webhooks:
  - name: inject.kube-hush.internal
    admissionReviewVersions: [v1]
    # The webhook fills in caBundle.
    clientConfig:
      service: {namespace: kube-hush, name: kube-hush-webhook, path: /inject}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    objectSelector:
      matchLabels:
        kube-hush/inject: enabled
      # Never its own pods, whatever labels an overlay spreads.
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [kube-hush-webhook]}
    # An operator without the sidecar is better than no operator.
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    # A later webhook may be the one that mounts the token.
    reinvocationPolicy: IfNeeded
