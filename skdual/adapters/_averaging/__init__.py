"""Models that average outcomes: trees, forests and neighbours."""
