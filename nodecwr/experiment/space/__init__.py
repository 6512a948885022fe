"""A space describes a sweep. These modules read it from YAML, expand it to cells, and search it with Optuna."""
