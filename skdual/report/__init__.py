"""The one-call interpretation, its saved tables and its HTML page."""
