"""Boosted trees. A reader fills in ``model``, which ``route`` replays and checks."""
