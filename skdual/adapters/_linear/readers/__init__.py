"""Linear models from other libraries."""
