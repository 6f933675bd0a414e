apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespaces.yaml, rbac.yaml, server.yaml, network-policy.yaml]
configMapGenerator:
  - name: pod-template
    namespace: shotclock
    files: [pod-template.yaml]
