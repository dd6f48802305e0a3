"""Searching the catalogue: exact, partitioned, ScaNN and word matching."""
