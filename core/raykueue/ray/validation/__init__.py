"""What KubeRay and Kueue refuse in a Ray object, and what would keep it from starting."""
