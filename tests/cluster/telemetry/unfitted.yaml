apiVersion: apps/v1
kind: StatefulSet
metadata: {name: a, labels: {app.kubernetes.io/name: database, app.kubernetes.io/managed-by: operator}}
spec:
  serviceName: database
  replicas: 3
  selector: {matchLabels: {app: database}}
  template:
    metadata: {labels: {app: database}}
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 2000}
      tolerations: [{key: dedicated, operator: Equal, value: storage, effect: NoSchedule}]
      containers:
        - name: server
          image: example.invalid/database:16.2
          args: [--config=/etc/database/server.conf, --log-level=info]
          ports: [{name: sql, containerPort: 5432}, {name: metrics, containerPort: 9187}]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: database, key: password}}}
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 2Gi}}
          readinessProbe: {httpGet: {path: /ready, port: metrics}}
          volumeMounts: [{name: config, mountPath: /etc/database}]
      volumes: [{name: config, configMap: {name: database}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: a}
spec:
  schedule: 0 3 * * *
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers: [{name: backup, image: example.invalid/backup:2, command: [backup, --all]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: a}
rules:
  - {apiGroups: [""], resources: [pods, services, endpoints], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, update, patch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [database], verbs: [get]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: a, annotations: {example.com/rewrite-target: /}}
spec:
  tls: [{hosts: [shop.example.com], secretName: shop}]
  rules:
    - host: shop.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}
          - {path: /api, pathType: Prefix, backend: {service: {name: api, port: {name: http}}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: a}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: database}}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: a}
addressType: IPv4
ports: [{name: sql, port: 5432}]
endpoints: [{addresses: [192.0.2.1]}, {addresses: [192.0.2.2]}]
