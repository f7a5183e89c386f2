# The one kind that every operator here manages.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.kube-hush.example
spec:
  group: kube-hush.example
  scope: Namespaced
  names: {kind: Site, plural: sites, singular: site}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [content, port, replicas]
              properties:
                content: {type: string}
                port: {type: integer, format: int32, minimum: 1, maximum: 65535}
                replicas: {type: integer, format: int32, minimum: 0}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                readyReplicas: {type: integer, format: int32}
