"""Runs a Ray cluster of two nodes, with a CPU each, until standard input closes.

It prints the cluster's address. It must have a mount namespace of its own, in which it covers each
folder among its arguments with an empty one, so that the nodes can't see them.
"""

import subprocess
import sys

from ray.cluster_utils import Cluster

from tacit.studies.cluster import isolated

if __name__ == "__main__":
    for folder in sys.argv[1:]:
        subprocess.run(["mount", "-t", "tmpfs", "empty", folder], check=True)
    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 * 2**20}
    with isolated():
        cluster = Cluster()
        try:
            cluster.add_node(**node, include_dashboard=False)
            cluster.add_node(**node)
            print(cluster.address, flush=True)
            sys.stdin.read()
        finally:
            cluster.shutdown()
