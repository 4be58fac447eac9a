"""Labelled results, and the selection of their rows."""
