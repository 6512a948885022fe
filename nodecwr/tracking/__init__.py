"""This package holds everything that touches MLflow: logging sweeps, the local UI, and registering and serving models.

MLflow changes the process that imports it. So `tracker` and `registry`, which run in the caller's process, hand their
work to the child processes `writer` and `registrar`.

Three modules rely on parts of MLflow that are not public: `private_tables`, `private_ui` and `migration`. Each steps
aside to MLflow's plain behaviour where those parts have changed.
"""
