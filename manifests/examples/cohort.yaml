# It has no weight. The webhook gives it one.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata:
  name: platform
spec:
  parentName: company
