"""The explainers, and the check that stands behind their results."""
