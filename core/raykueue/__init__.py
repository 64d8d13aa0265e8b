"""What raykueue's programs share. The Python modules are internal and may change."""

__version__ = "0.1.0"
