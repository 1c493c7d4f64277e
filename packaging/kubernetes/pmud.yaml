# Runs pmud on every node. docs/kubernetes.md explains each part.
apiVersion: v1
kind: Namespace
metadata:
  name: pmud
  labels:
    # The stricter levels forbid hostPID, hostPath and CAP_SYS_ADMIN.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pmud
  namespace: pmud
data:
  # A change takes effect without a restart. docs/service.md describes every key.
  pmud.toml: |
    # This port on the pod's own address is all that listens. Delete these two lines to close it.
    [metrics]
    listen = "0.0.0.0:9464"

    #[[probe]]
    #name = "lookups"
    #spec = "libc:getaddrinfo"
    #pods = "app=web"
    #returns = true
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pmud
  namespace: pmud
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pmud
  template:
    metadata:
      labels:
        # kubectl pmud finds the pods by this label, and the container by its name.
        app.kubernetes.io/name: pmud
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      hostPID: true
      # pmud never calls the API server.
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: pmud
          image: localhost/pmud:0.1.0
          imagePullPolicy: IfNotPresent
          args: [--config, /etc/pmud/pmud.toml, --watch-config]
          ports:
            - name: metrics
              containerPort: 9464
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - SETUID
                - SETGID
                - KILL
                - LEASE
                - SYS_RESOURCE
          # The answer comes from the one thread that runs every trace.
          readinessProbe:
            exec: {command: [pmuclient, sessions]}
            timeoutSeconds: 30
            periodSeconds: 30
            failureThreshold: 2
          # This is patient, since an overloaded node is where a trace is needed most.
          livenessProbe:
            exec: {command: [pmuclient, sessions]}
            timeoutSeconds: 30
            periodSeconds: 60
            failureThreshold: 3
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              # The kernel's buffers and tables count too.
              memory: 2Gi
          volumeMounts:
            - {name: config, mountPath: /etc/pmud, readOnly: true}
            - {name: socket, mountPath: /run/pmud}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            # The folder outlasts a restart of the runtime, as the socket would not. Without the
            # propagation, the pod would keep the mounts of containers that have ended.
            - {name: runtime, mountPath: /run/containerd, readOnly: true, mountPropagation: HostToContainer}
      volumes:
        - name: config
          configMap: {name: pmud}
        - name: socket
          emptyDir: {medium: Memory}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # For CRI-O, write /run/crio both here and in mountPath. For k3s, write /run/k3s/containerd.
        - name: runtime
          hostPath: {path: /run/containerd, type: Directory}
---
# Only pods of the namespace "monitoring" may read the metrics, if the cluster enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pmud
  namespace: pmud
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
---
# The right to use kubectl pmud. It is bound to nobody here, because it amounts to root on every node.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pmud-user
  namespace: pmud
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
