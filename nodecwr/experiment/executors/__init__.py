"""An executor runs the jobs of a sweep, either in this process or as Ray Tune trials.

`executor.py` is the interface, and `inline.py` and `ray_tune.py` are its two forms. The second spans three processes:

| Process | Modules |
|---|---|
| The caller's, which alone writes | `ray_tune`, with `ray_settings` for Ray's settings and `scratch` for clearing up |
| A child, which runs Ray and Tune | `tune_process`, with `ray_internals`, then `ray_nodes` and `tune_experiment` |
| Ray's workers | `tune_worker`, with `plugin_payload` for the plug-ins that no import finds |

`tune_messages` has what the first two send each other, and `resources` has what a trial asks for.
"""
