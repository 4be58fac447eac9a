"""How scikit-learn's estimators are built: wrappers, steps, seeds and private attributes."""
