"""These configs need a cloud account or Kubernetes to run, so they are only validated."""

import json
import shlex
from importlib.metadata import distribution
from pathlib import Path

import jsonschema

from nodecwr.cli import main
from nodecwr.experiment.resources import Resources
from nodecwr.experiment.space_files import read_document

SWEEPS = Path(__file__).parents[2] / "sweeps"


def test_the_ray_up_config_follows_rays_schema_and_has_slots_from_the_start():
    config = read_document(SWEEPS / "ray_cluster.yaml")
    schema = distribution("ray").locate_file("ray/autoscaler/ray-schema.json")
    jsonschema.validate(config, json.loads(schema.read_text()))
    kinds = config["available_node_types"].values()
    assert Resources().slots([kind["resources"] for kind in kinds for _ in range(kind.get("min_workers", 1))]) == 16


def test_the_ray_job_runs_a_valid_sweep_into_its_volume(capsys):
    spec = read_document(SWEEPS / "ray_job.yaml")["spec"]
    _, *arguments = shlex.split(spec["entrypoint"])
    main([*arguments, "--dry-run"])
    assert " fits, on cora" in capsys.readouterr().out
    (head,) = spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    assert arguments[arguments.index("--out") + 1] == head["volumeMounts"][0]["mountPath"]
