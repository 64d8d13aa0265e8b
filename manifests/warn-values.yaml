# Chart values for a first roll-out: nothing is changed or denied, and everything fails open.
modes:
  default: warn
