"""An admission rule takes an object and facts about the cluster, and gives changes and findings."""
