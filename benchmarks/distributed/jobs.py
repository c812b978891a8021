"""The programs that need processes of their own: `python -m benchmarks.distributed.jobs FILE`.

The file holds the name of one and its arguments. The first process leaves the result beside it.
"""

import os
import pickle
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.engines import tf_distributed
from benchmarks.worker import Worker


def _in_turns(calls, barrier, turns, repeats=1):
    """The median seconds of each call. Every rank makes the same number of them."""
    samples = {name: [] for name in calls}
    for _ in range(turns + 1):
        for name, call in calls.items():
            barrier()
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            samples[name].append((time.perf_counter() - start) / repeats)
    return {name: statistics.median(seconds[1:]) for name, seconds in samples.items()}


def mpi_all_reduce(folder, workload, turns, repeats):
    """keenflow's eager all-reduce, and mpi4py's into an array that is made in advance."""
    from mpi4py import MPI

    import keenflow as tf

    ranks, strategy = MPI.COMM_WORLD, tf.distribute.MultiWorkerMirroredStrategy()
    array = workload.inputs()[ranks.rank]
    tensor, total = tf.constant(array), np.empty_like(array)

    def reduce():
        return tf.distribute.get_replica_context().all_reduce("SUM", tensor)

    calls = {
        "keenflow": lambda: strategy.run(reduce),
        "mpi4py": lambda: ranks.Allreduce(array, total),
    }
    seconds = _in_turns(calls, ranks.Barrier, turns, repeats)
    return ranks.rank, (seconds, {"keenflow": strategy.run(reduce).numpy(), "mpi4py": total})


def gloo_all_reduce(folder, workload, turns):
    import torch
    from torch import distributed

    rank, arrays = int(os.environ["PMI_RANK"]), workload.inputs()
    store = distributed.FileStore(str(folder / "store"), len(arrays))
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=len(arrays))
    tensor = torch.from_numpy(arrays[rank])
    distributed.all_reduce(tensor)
    total = tensor.numpy().copy()
    # It sums in place, so a mean of the sums keeps the values finite; that is not timed.
    seconds = _in_turns(
        {"gloo": lambda: distributed.all_reduce(tensor)},
        lambda: (tensor.div_(len(arrays)), distributed.barrier()),
        turns,
    )
    distributed.destroy_process_group()
    return rank, (seconds, {"gloo": total})


def mpi_training(folder, workload, turns):
    """The time of a step on ranks of one thread each, its reductions, and arrays to compare."""
    from mpi4py import MPI

    import keenflow as tf
    from keenflow.distribute.mpi_world import world

    tf.config.threading.set_intra_op_parallelism_threads(1)
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    case = tf_distributed.replicated_training(tf, strategy, workload)
    _, arrays = Worker().check(case)
    seconds = _in_turns({"step": case.run}, MPI.COMM_WORLD.Barrier, turns)
    before = world().finished
    case.run()
    return MPI.COMM_WORLD.rank, (seconds["step"], world().finished - before, arrays)


def remote_chain(folder, count):
    """The round trips that dependent additions on a Dask worker and one read take, and the sum."""
    from distributed import Client, LocalCluster

    import keenflow as tf

    workers = LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with (
        workers,
        Client(workers) as client,
        tf.config.experimental_connect_to_cluster(client) as cluster,
    ):
        with tf.device(cluster.devices[0]):
            x = tf.constant(0.0)
            for _ in range(count):
                x = x + 1.0
        total = x.numpy()
        return 0, (cluster.round_trips, total)


if __name__ == "__main__":
    request = Path(sys.argv[1])
    name, arguments = pickle.loads(request.read_bytes())
    rank, result = globals()[name](request.parent, *arguments)
    if rank == 0:
        request.with_name("result").write_bytes(pickle.dumps(result))
