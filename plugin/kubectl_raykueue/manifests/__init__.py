"""This package judges and fixes manifests before they are applied."""
