"""The workers of the data stages, as `run.cluster` names them."""

from pipeline.common.workers import Workers
from stages.common.params import PARAMS, read_yaml
from stages.common.paths import REUSE, real_workspace


def load_workers() -> Workers:
    cluster = (read_yaml(PARAMS).get("run") or {}).get("cluster")
    return Workers(str(cluster) if cluster else None, real_workspace() / REUSE)
