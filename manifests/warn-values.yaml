# Chart values for a first roll-out: nothing is changed or denied, and everything fails open.
modes:
  default-queue: warn
  fair-sharing-weight: warn
  legacy-labels: warn
  cohort-structure: warn
  dashboard-auth: warn
