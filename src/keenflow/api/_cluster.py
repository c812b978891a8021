"""`tf.config.experimental_connect_to_cluster`. Dask is imported by the first call."""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from keenflow.core import errors

if TYPE_CHECKING:
    from keenflow.devices.remote.cluster import Cluster


def experimental_connect_to_cluster(
    cluster_spec_or_resolver: Any,
    job_name: str = "localhost",
    task_index: int = 0,
    protocol: str | None = None,
    make_master_device_default: bool = True,
    cluster_device_filters: Any = None,
    *,
    worker_job: str = "worker",
    workers: Sequence[Any] | Mapping[int, Any] | None = None,
) -> "Cluster":
    """Makes the workers of a Dask client or scheduler address devices of the thread's context.

    `workers` picks each task's worker, by its Dask name or address. By default all are taken.
    A Dask cluster has no master task, so `make_master_device_default` has no device to choose.
    """
    if (job_name, task_index) != ("localhost", 0):
        raise _unsupported(
            "job_name and task_index: the client is always /job:localhost/task:0. "
            "`worker_job` names the workers' job"
        )
    if protocol is not None:
        raise _unsupported("protocol: the scheduler's address gives it")
    if cluster_device_filters is not None:
        raise _unsupported("cluster_device_filters")
    if importlib.util.find_spec("distributed") is None:
        raise ImportError("Remote devices need Dask. Run: pip install 'keenflow[cluster]'")
    from keenflow.devices.remote.cluster import connect

    return connect(cluster_spec_or_resolver, worker_job, workers)


def _unsupported(what: str) -> errors.OpError:
    return errors.UnimplementedError(None, None, f"A Dask cluster does not take {what}")
