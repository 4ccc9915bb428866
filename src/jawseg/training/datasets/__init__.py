"""Labelled scans to train on, from the folders and formats that labs have."""

from jawseg.training.datasets.dataset import Case, Dataset
from jawseg.training.datasets.opening import DatasetError, open_dataset

__all__ = ["Case", "Dataset", "DatasetError", "open_dataset"]
