"""Access to the API server. `kubeconfig` and `client` import `kubernetes`, which is slow."""
