apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: runs, namespace: shotclock}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: v1
kind: Service
metadata: {name: server, namespace: shotclock}
spec:
  selector: {app.kubernetes.io/name: shotclock}
  ports: [{name: http, port: 7410}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: server, namespace: shotclock}
spec:
  # One server owns the volume. Runs carry on while it is replaced.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: shotclock}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shotclock}
    spec:
      serviceAccountName: server
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: server
          image: localhost/shotclock:0.1.0
          command: [shotclock]
          args:
            - serve
            - --listen=0.0.0.0:7410
            - --max-runs=50
            - --executor=kubernetes
            - --namespace=shotclock-runs
            - --pod-template=/etc/shotclock/pod-template.yaml
            - --link-url=http://server.shotclock.svc:7410
          env: [{name: SHOTCLOCK_HOME, value: /var/lib/shotclock}]
          envFrom: [{secretRef: {name: tokens}}]
          readinessProbe:
            httpGet: {path: /healthz, port: 7410}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: runs, mountPath: /var/lib/shotclock}
            - {name: pod-template, mountPath: /etc/shotclock}
      volumes:
        - {name: runs, persistentVolumeClaim: {claimName: runs}}
        - {name: pod-template, configMap: {name: pod-template}}
