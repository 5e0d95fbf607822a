# Workers and the API, for a Temporal cluster and a PostgreSQL that exist. See docs/operating/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [workers.yaml, api.yaml]
images:
  # Build it from the Dockerfile, and name your registry here.
  - { name: pawl, newName: registry.example.com/pawl, newTag: 0.2.0 }
configMapGenerator:
  # A change gives these a new name, so that the pods are replaced.
  - name: pawl-config
    files: [config.toml]
  - name: pawl-cluster
    literals: ['TEMPORAL_ADDRESS=temporal-frontend.temporal:7233', TEMPORAL_NAMESPACE=default]
