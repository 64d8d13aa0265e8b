"""The judging and fixing of manifests before they are applied."""
