apiVersion: apps/v1
# A pod that comes back finds its host's identity and workspaces on its volume.
kind: StatefulSet
metadata:
  name: pawl-worker
spec:
  serviceName: pawl-worker
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: pawl, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: pawl, app.kubernetes.io/component: worker }
    spec:
      # Longer than --grace, so that the worker can record what it had to stop.
      terminationGracePeriodSeconds: 330
      # A command can read what the worker can.
      automountServiceAccountToken: false
      # Otherwise a Service named pawl-api would set variables that begin with PAWL_API.
      enableServiceLinks: false
      # The pause container then reaps the processes that lose their parent.
      shareProcessNamespace: true
      # bubblewrap has to make namespaces and mount /proc. Kubernetes allows the latter only in a user namespace.
      hostUsers: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: Unconfined }
        appArmorProfile: { type: Unconfined }
      containers:
        - name: worker
          image: pawl
          args: [worker, --grace, 5m, --health-host, 0.0.0.0, --health-port, '8081']
          env:
            - { name: PAWL_CONFIG, value: /etc/pawl/config.toml }
          envFrom:
            - configMapRef: { name: pawl-cluster }
            - secretRef: { name: pawl-store }
            - secretRef: { name: pawl-keys }
          ports:
            - { name: health, containerPort: 8081 }
          startupProbe:
            httpGet: { path: /healthz, port: health }
            failureThreshold: 30
          # A restart ends running tools, so a busy worker gets a minute.
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            timeoutSeconds: 5
          resources:
            requests: { cpu: '4', memory: 8Gi }
            limits: { memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            procMount: Unmasked
          volumeMounts:
            - { name: home, mountPath: /var/lib/pawl }
            - { name: config, mountPath: /etc/pawl, readOnly: true }
      volumes:
        - name: config
          configMap: { name: pawl-config }
  volumeClaimTemplates:
    - metadata: { name: home }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: pawl-worker
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: pawl, app.kubernetes.io/component: worker }
  ports:
    - { name: health, port: 8081, targetPort: health }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pawl-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: pawl, app.kubernetes.io/component: worker }
