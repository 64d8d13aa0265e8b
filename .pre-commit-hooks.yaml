- id: raykueue-check
  name: raykueue check
  description: Check Ray and Kueue manifests, with no cluster.
  entry: kubectl-raykueue check --offline
  language: python
  types_or: [yaml, json]
  # Files are judged together, so that a job is fitted to the queues of another file.
  require_serial: true
- id: raykueue-fix
  name: raykueue check --fix
  description: Migrate the legacy rayNodeType label, and then check.
  entry: kubectl-raykueue check --offline --fix
  language: python
  types_or: [yaml, json]
  require_serial: true
