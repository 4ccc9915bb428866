"""From labels or probabilities to closed, decimated surfaces."""
