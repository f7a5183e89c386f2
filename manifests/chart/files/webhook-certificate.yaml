# A long-lived CA signs the serving certificate, so a renewal never changes what the apiserver
# has to trust. To use an issuer of your own, keep only the last object and change its issuerRef.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kube-hush-self-signed
  namespace: kube-hush
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kube-hush-webhook-issuer
  namespace: kube-hush
spec:
  isCA: true
  commonName: kube-hush webhook CA
  duration: 87600h
  secretName: kube-hush-webhook-issuer
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: kube-hush-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kube-hush-webhook
  namespace: kube-hush
spec:
  ca: {secretName: kube-hush-webhook-issuer}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kube-hush-webhook
  namespace: kube-hush
spec:
  dnsNames: [kube-hush-webhook.kube-hush.svc]
  usages: [digital signature, server auth]
  secretName: kube-hush-webhook-tls
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef: {kind: Issuer, name: kube-hush-webhook}
