"""The formats of files and of output: manifests, snapshots, traces and JSONPath."""
