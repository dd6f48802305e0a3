"""Signatures, publishing and verification."""
