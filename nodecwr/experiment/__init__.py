"""Sweeps: from a YAML space to stored fits and their tables. The only importer of Ray and Optuna."""
