"""Models made of other models: pipelines, searches, target transforms and ensembles."""
