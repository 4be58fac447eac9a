"""A reader for each forecasting library. None is imported until its forecaster arrives."""
