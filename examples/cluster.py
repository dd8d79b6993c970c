"""Searches on a Ray cluster, or resumes a search whose driver has died.

RAY_ADDRESS=auto python examples/cluster.py runs/cluster 20000
"""

import sys
from pathlib import Path

import optforge
from optforge.ray import Cluster

run_directory = Path(sys.argv[1])
cluster = Cluster()
if run_directory.exists():
    run = optforge.Run(run_directory).resume(cluster=cluster)
else:
    run = optforge.search(out=run_directory, programs=int(sys.argv[2]), cluster=cluster)
print(run)
