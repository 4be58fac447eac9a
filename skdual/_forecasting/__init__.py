"""Forecasters that build their own rows, difference and scale a series, and go many steps ahead."""
