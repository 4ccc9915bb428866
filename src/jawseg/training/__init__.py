"""Training models: data sets, the scan simulator, and fitting."""
