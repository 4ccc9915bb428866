"""From a scan and a model to labels and findings."""
