# A Ray cluster on AWS: a CPU head that drives, and GPU workers. See docs/clusters.md.
#   ray up sweeps/ray_cluster.yaml
cluster_name: nodecwr
max_workers: 4

provider:
  type: aws
  region: us-west-2

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: nodecwr
  run_options: [--shm-size=4g]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # its cores are the driver's
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
  gpu:
    # A sweep counts its slots when it starts, so the workers must be up by then.
    min_workers: 4
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]

file_mounts:
  ~/nodecwr: .
rsync_exclude: ["**/.git", "**/.venv", "**/runs"]

setup_commands:
  - rm -rf /tmp/nodecwr && cp -r ~/nodecwr /tmp/nodecwr && pip install "/tmp/nodecwr[cluster]"

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
