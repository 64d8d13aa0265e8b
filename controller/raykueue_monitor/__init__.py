"""The monitor gives the plugin's answers as Events, metrics and log lines."""
