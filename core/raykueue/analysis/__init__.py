"""Answers about a ClusterState. Nothing here reads a cluster, a file or a clock."""
