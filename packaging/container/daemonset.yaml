# tracerd on every node, with a flight recorder of the whole node. See docs/installing.md.
# Whoever may exec into these pods is root on the node.
apiVersion: v1
kind: Namespace
metadata:
  name: tracer
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tracer
  namespace: tracer
data:
  tracer.conf: |
    [recording node]
    all = yes
    events = cpu
    frequency = 49
    ring = 64M
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tracer
  namespace: tracer
spec:
  selector:
    matchLabels:
      app: tracer
  template:
    metadata:
      labels:
        app: tracer
    spec:
      hostPID: true
      automountServiceAccountToken: false
      # Longer than stop_timeout, so that recordings finish their traces.
      terminationGracePeriodSeconds: 45
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: tracer
          image: tracer  # Where you pushed the image of the Containerfile.
          command: [tracerd]
          securityContext:
            privileged: true
          readinessProbe:
            exec:
              command: [tracectl, status]
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
          volumeMounts:
            - name: config
              mountPath: /etc/tracer
            - name: traces
              mountPath: /var/lib/tracer
      volumes:
        - name: config
          configMap:
            name: tracer
        - name: traces
          hostPath:
            path: /var/lib/tracer
            type: DirectoryOrCreate
