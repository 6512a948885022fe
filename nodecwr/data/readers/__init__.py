"""Graphs from the tables that people have. Nothing is dropped or retyped without a note or an error."""
