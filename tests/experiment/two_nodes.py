"""A two-node Ray cluster on loopback, each node with the CPUs and logical GPUs given as JSON.

It prints its address, removes the second node when it reads a line, and ends with its input.
"""

import json
import sys

from ray.cluster_utils import Cluster

head, other = json.loads(sys.argv[1])
cluster = Cluster(initialize_head=True, head_node_args={**head, "include_dashboard": False})
node = cluster.add_node(**other)
print(cluster.address, node.node_id, flush=True)
if sys.stdin.readline():
    cluster.remove_node(node, allow_graceful=False)
    sys.stdin.read()
cluster.shutdown()
