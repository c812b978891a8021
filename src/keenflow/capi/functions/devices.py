"""Parallel devices, and the workers of a Dask cluster."""

from typing import Any

from keenflow.capi.exports import Header
from keenflow.core import errors
from keenflow.runtime import Context

export = Header("keenflow/c_api.h", __name__)
experimental = Header("tensorflow/c/eager/c_api_experimental.h", __name__)
in_experimental = Header("tensorflow/c/c_api_experimental.h", __name__)


@export("""void KF_RegisterParallelDevice(TFE_Context* context, const char* device_name,
    const char* const components[num_components], int num_components, TF_Status* status)""")
def register_parallel(context: Context, name: str, components: list[str]) -> None:
    """An op that is placed on it runs once on each component. The op TPUReplicatedInput packs a
    tensor for it, and TPUReplicatedOutput unpacks one.
    """
    from keenflow.devices.parallel import ParallelDevice

    with context:
        ParallelDevice(components, name=name)


@export("""KF_Cluster* KF_ConnectToCluster(TFE_Context* context, const char* scheduler_address,
    const char* job_name, TF_Status* status)""")
def connect(context: Context, address: str, job_name: str) -> Any:
    """Adds a device for each worker of a Dask scheduler, as a task of the job."""
    from keenflow.api._cluster import experimental_connect_to_cluster

    with context:
        return experimental_connect_to_cluster(address, worker_job=job_name)


@export("void KF_ClusterUpdate(KF_Cluster* cluster, TF_Status* status)")
def update(cluster: Any) -> None:
    """Follows the workers that have come and gone. One that stays keeps its variables."""
    cluster.update()


@export("void KF_ClusterDisconnect(KF_Cluster* cluster, TF_Status* status)")
def disconnect(cluster: Any) -> None:
    """Takes the workers' devices away, which deleting the cluster does not."""
    cluster.close()


export.deleter("KF_DeleteCluster", "KF_Cluster")


@experimental("""bool TFE_ContextCheckAlive(TFE_Context* context, const char* worker_name,
    TF_Status* status)""")
def check_alive(context: Context, task: str) -> bool:
    clusters = (x for x in context._resources.values() if hasattr(x, "is_alive"))
    cluster = next(clusters, None)
    if cluster is None:
        raise errors.invalid(f"There is no task {task}: the context is connected to no cluster")
    return bool(cluster.is_alive(task))


@in_experimental("""void TFE_CollectiveOpsCheckPeerHealth(TFE_Context* context, const char* task,
    int64_t timeout_in_ms, TF_Status* status)""")
def check_peer(context: Context, task: str, timeout: int) -> None:
    """KEENFLOW_WORKER_TIMEOUT is the time limit, so `timeout_in_ms` must be 0."""
    if timeout:
        message = "timeout_in_ms is not built. Pass 0, and set KEENFLOW_WORKER_TIMEOUT"
        raise errors.UnimplementedError(None, None, message)
    if not check_alive(context, task):
        raise errors.UnavailableError(None, None, f"{task} does not answer")
