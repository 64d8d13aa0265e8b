"""The webhook's certificates: issued, stored, rotated and published."""
