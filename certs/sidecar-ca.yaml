# Optional: a CA for a sidecar to sign with, instead of the one that it makes for itself.
# Apply it in the operator's namespace. README.md has the annotations that go with it.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kube-hush-self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kube-hush-sidecar-ca
spec:
  isCA: true
  commonName: kube-hush sidecar CA
  # An operator reads its CA once, so the CA has to outlive the pod, and keep its key.
  duration: 87600h
  secretName: kube-hush-sidecar-ca
  privateKey: {algorithm: ECDSA, size: 256, encoding: PKCS8, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: kube-hush-self-signed}
