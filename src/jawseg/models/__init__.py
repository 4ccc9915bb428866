"""Models: their stages, their file, and running them."""

from jawseg.models.model import Model, load_model

__all__ = ["Model", "load_model"]
