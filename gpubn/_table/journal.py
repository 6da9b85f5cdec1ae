"""Forwards."""

shortened = "\n".join  # FORWARD
