"""Splitting the features of ``W = features(x) @ A`` among a model's input columns."""
