"""This package runs sweeps, from a YAML space to stored fits and their tables. It alone imports Ray and Optuna.

A cell goes through it in this order:

1. `space/` expands a space into a plan of cells, and searches inside a cell.
2. `runner` asks the `schedule` for each cell's fits, whose problems `datasets` builds.
3. One of the `executors/` runs those that the `store/` lacks, each job by `trial.run_job`.
4. The `recorder` applies the cell's rules to its stored scores, and adds the rows to the manifest.
5. `results` reads the manifest back as tables.
"""
