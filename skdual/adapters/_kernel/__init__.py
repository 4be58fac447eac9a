"""Kernel methods: ridge, Gaussian processes and support vector machines."""
