"""The scan simulator: from one labelled head, endless CT and CBCT volumes with exact labels."""

from jawseg.training.simulation.anatomy import Anatomy
from jawseg.training.simulation.simulate import Simulated, View, simulate_case, simulate_dataset, simulate_scan

__all__ = ["Anatomy", "Simulated", "View", "simulate_case", "simulate_dataset", "simulate_scan"]
