"""Formulas: their grammar, and the Python expressions in their terms."""
