apiVersion: v2
name: raykueue
description: An admission webhook that defaults and guards Ray work on Kueue
type: application
version: 0.1.0
appVersion: 0.1.0
# For matchConditions.
kubeVersion: ">=1.28.0-0"
