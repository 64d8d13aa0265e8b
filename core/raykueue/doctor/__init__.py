"""The audit behind `doctor`, and the lints of a set-up, which `check` runs too."""
