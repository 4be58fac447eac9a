"""One reader for each boosting library."""
