# The webhook of ../manifests, with its certificate from cert-manager and no right to write.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../manifests
  - webhook-certificate.yaml
patches:
  - target: {labelSelector: app.kubernetes.io/component=own-certificate}
    patch: |
      {$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}
  - patch: |
      apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      metadata:
        name: kube-hush
        annotations:
          cert-manager.io/inject-ca-from: kube-hush/kube-hush-webhook
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: kube-hush-webhook
        namespace: kube-hush
      spec:
        template:
          spec:
            containers:
              - name: webhook
                args: [webhook, --tls-cert=/etc/kube-hush/tls.crt, --tls-key=/etc/kube-hush/tls.key]
                volumeMounts:
                  - {name: tls, mountPath: /etc/kube-hush, readOnly: true}
            volumes:
              - name: tls
                secret: {secretName: kube-hush-webhook-tls}
