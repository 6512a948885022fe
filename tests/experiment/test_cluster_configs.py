"""These configs need a cloud account or Kubernetes to run. Here Ray's own code reads them, with no network."""

import re
import shlex
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from nodecwr import __version__
from nodecwr.cli import main
from nodecwr.experiment.executors.resources import Resources

ROOT = Path(__file__).parents[2]
AMI = "ami-0123456789abcdef0"


def read(name):
    return yaml.safe_load((ROOT / "sweeps" / name).read_text().replace("AMI_ID", AMI))


def assert_grows_from_nothing_to_16_slots(config):
    kinds = config["available_node_types"].values()
    assert not any(kind.get("min_workers") for kind in kinds)
    assert Resources().count_slots([kind["resources"] for kind in kinds for _ in range(kind["max_workers"])]) == 16


@pytest.fixture
def aws_config():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(read("ray_cluster.yaml"))
    validate_config(config)
    return config


def test_ray_up_accepts_its_config(aws_config):
    assert_grows_from_nothing_to_16_slots(aws_config)


def test_rays_aws_provider_launches_the_given_image_and_ray_down_leaves_no_machine_or_disk(aws_config, monkeypatch):
    """Botocore checks each request against EC2's schema, and its stub then answers in place of AWS."""
    import boto3
    from botocore.stub import Stubber
    from ray.autoscaler._private.aws import config, node_provider

    session = boto3.Session(aws_access_key_id="none", aws_secret_access_key="none", region_name="us-west-2")
    ec2, launches = session.resource("ec2", endpoint_url="http://127.0.0.1:9"), []
    ec2.meta.client.meta.events.register(
        "provide-client-params.ec2.RunInstances", lambda params, **_: launches.append(params)
    )
    monkeypatch.setattr(node_provider, "make_ec2_resource", lambda *_, **__: ec2)
    config._check_ami(aws_config)  # it puts an Ubuntu 18.04 image where there is none
    provider = node_provider.AWSNodeProvider(aws_config["provider"], aws_config["cluster_name"])
    with Stubber(ec2.meta.client) as aws:
        for kind in aws_config["available_node_types"].values():
            machine = {"InstanceId": "i-1", "State": {"Name": "pending"}, "StateReason": {"Message": "pending"}}
            aws.add_response("run_instances", {"Instances": [machine]})
            provider.create_node(kind["node_config"] | {"SubnetIds": ["subnet-1"]}, {}, 1)
        aws.add_response("terminate_instances", {}, {"InstanceIds": ["i-1"]})
        provider.terminate_nodes(["i-1"])
        aws.assert_no_pending_responses()
    assert [launch["ImageId"] for launch in launches] == [AMI, AMI]
    assert all(disk["Ebs"]["DeleteOnTermination"] for launch in launches for disk in launch["BlockDeviceMappings"])


def test_rays_autoscaler_accepts_the_ray_job_and_it_has_a_token():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    cluster = read("ray_job.yaml")["spec"]["rayClusterSpec"]
    resource = {"metadata": {"name": "job", "namespace": "default"}, "spec": cluster}
    assert_grows_from_nothing_to_16_slots(_derive_autoscaling_config_from_ray_cr(resource))
    assert cluster["enableInTreeAutoscaling"] and cluster["authOptions"] == {"mode": "token"}


def test_the_ray_job_runs_a_valid_sweep_into_its_volume(capsys):
    spec = read("ray_job.yaml")["spec"]
    _, *arguments = shlex.split(spec["entrypoint"])
    main([*arguments, "--dry-run"])
    assert " fits, on cora" in capsys.readouterr().out
    (head,) = spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    assert arguments[arguments.index("--out") + 1] == head["volumeMounts"][0]["mountPath"]


def test_the_ray_job_names_the_image_of_this_version():
    (head,) = read("ray_job.yaml")["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    assert head["image"] == f"nodecwr:{__version__}"


def test_the_images_have_the_ray_that_is_installed_into_them():
    texts = [(ROOT / "sweeps" / name).read_text() for name in ("ray_cluster.yaml", "Dockerfile")]
    named = [re.search(r"rayproject/ray:([\d.]+)-", text)[1] for text in texts]
    named.append(read("ray_job.yaml")["spec"]["rayClusterSpec"]["rayVersion"])
    named.append(re.search(r"^ray==(.*)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1])
    assert set(named) == {version("ray")}
