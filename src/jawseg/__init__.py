"""Mandible, maxilla and teeth from a head CT or dental CBCT."""
