"""Derivatives at ties and at zero times infinity, as limits of those nearby."""
