"""What several tests share: builders of objects, and the sandbox control plane."""
