"""Reading scans and label maps."""
