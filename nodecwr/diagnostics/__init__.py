"""Diagnostics tell a user when not to trust a model, and why it decided as it did."""
