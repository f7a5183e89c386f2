apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kube-hush
  annotations:
    # AKS would add to each namespaceSelector, and the next server-side apply would conflict with that.
    admissions.enforcer/disabled: "true"
# One entry for each way to ask for the sidecar. What they share:
# - The webhook fills in caBundle.
# - They never select its own pods, whatever labels an overlay spreads.
# - A failure is ignored: an operator without the sidecar is better than no operator.
# - They are asked again, since a later webhook may mount the token or set the apiserver's address.
webhooks:
  - name: inject.kube-hush.internal
    objectSelector:
      matchExpressions:
        # Also with a misspelled value, so that it gets a warning.
        - {key: kube-hush/inject, operator: Exists}
        - {key: kube-hush/inject, operator: NotIn, values: [disabled, "false"]}
        - {key: app.kubernetes.io/name, operator: NotIn, values: [kube-hush-webhook]}
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: kube-hush, name: kube-hush-webhook, path: /inject}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    reinvocationPolicy: IfNeeded
  - name: namespace.kube-hush.internal
    namespaceSelector:
      matchExpressions:
        - {key: kube-hush/inject, operator: In, values: [enabled, "true"]}
    objectSelector:
      matchExpressions:
        - {key: kube-hush/inject, operator: DoesNotExist}
        - {key: app.kubernetes.io/name, operator: NotIn, values: [kube-hush-webhook]}
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: kube-hush, name: kube-hush-webhook, path: /inject/namespace}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    reinvocationPolicy: IfNeeded
  - name: annotation.kube-hush.internal
    matchConditions:
      - name: annotated
        expression: has(object.metadata.annotations) && 'kube-hush/inject' in object.metadata.annotations
    objectSelector:
      matchExpressions:
        - {key: kube-hush/inject, operator: DoesNotExist}
        - {key: app.kubernetes.io/name, operator: NotIn, values: [kube-hush-webhook]}
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: kube-hush, name: kube-hush-webhook, path: /inject}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    reinvocationPolicy: IfNeeded
