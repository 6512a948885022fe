"""A space describes a sweep. It goes from YAML to cells through these modules, in this order:

| Module | Job |
|---|---|
| `files` | Find and parse the YAML, and the command line's KEY=VALUE |
| `sections`, `definition` | Check it as a `Space`, apply overrides, and expand its grid and cases into points |
| `cell`, `plan` | Validate each point into a `Cell`, and refuse what no cell can use |
| `data_sources` | Read the graphs that the cells name |
| `search`, `pruning`, `winners` | Search inside a cell with Optuna, and write the best settings as a new space |
"""
