apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-hush-webhook
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-hush-webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kube-hush-webhook
    spec:
      serviceAccountName: kube-hush-webhook
      # The variables of Services named kube-hush-… would look like settings.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kube-hush-webhook
      containers:
        - name: webhook
          image: kube-hush
          args: [webhook]
          env:
            - name: KUBE_HUSH_IMAGE
              value: kube-hush
          ports:
            - name: https
              containerPort: 8443
          readinessProbe:
            httpGet: {scheme: HTTPS, path: /readyz, port: https}
            periodSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: kube-hush-webhook
spec:
  selector:
    app.kubernetes.io/name: kube-hush-webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kube-hush-webhook
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-hush-webhook
