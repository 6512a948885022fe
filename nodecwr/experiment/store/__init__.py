"""The store keeps what a sweep has trained: a file for each fit, and a manifest for each invocation."""
