"""An executor runs the jobs of a sweep, either in this process or as Ray Tune trials."""
