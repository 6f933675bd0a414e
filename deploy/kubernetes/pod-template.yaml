# The pod of each run. The server adds the arguments, the link's token and the volume `shotclock-home`.
apiVersion: v1
kind: PodTemplate
template:
  metadata:
    # A run whose pod is moved to free a node is lost.
    annotations:
      karpenter.sh/do-not-disrupt: "true"
      cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
  spec:
    securityContext:
      runAsNonRoot: true
      runAsUser: 1000
      runAsGroup: 1000
      fsGroup: 1000
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: run
        image: localhost/shotclock:0.1.0
        # Such as ANTHROPIC_API_KEY. The runner has these, and the agent only what its job passes on.
        envFrom: [{secretRef: {name: keys, optional: true}}]
        resources:
          requests: {cpu: 500m, memory: 1Gi}
          limits: {memory: 4Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts: [{name: tmp, mountPath: /tmp}]
    volumes: [{name: tmp, emptyDir: {}}]
