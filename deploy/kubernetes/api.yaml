apiVersion: apps/v1
kind: Deployment
metadata:
  name: pawl-api
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: pawl, app.kubernetes.io/component: api }
  template:
    metadata:
      labels: { app.kubernetes.io/name: pawl, app.kubernetes.io/component: api }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: api
          image: pawl
          args: [serve, --host, 0.0.0.0, --port, '8780']
          # It gets none of the providers' or the forges' keys.
          envFrom:
            - configMapRef: { name: pawl-cluster }
            - secretRef: { name: pawl-store }
            - secretRef: { name: pawl-api-token }
          ports:
            - { name: http, containerPort: 8780 }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: pawl-api
spec:
  selector: { app.kubernetes.io/name: pawl, app.kubernetes.io/component: api }
  ports:
    - { name: http, port: 80, targetPort: http }
