"""Prices and published figures on their way in."""
