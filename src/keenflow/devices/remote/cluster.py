"""Gives a context a device for each worker of a Dask cluster, and follows the workers' changes."""

import asyncio
import atexit
import itertools
import math
import os
import re
import uuid
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from distributed import Client, Security
from distributed.comm.addressing import normalize_address

from keenflow.core import errors
from keenflow.core.contexts import Context, current_context
from keenflow.core.device_spec import HOST, DeviceSpec
from keenflow.core.locks import new_lock
from keenflow.devices.remote import meetings, packed
from keenflow.devices.remote.channel import Channel
from keenflow.devices.remote.device import RemoteDevice
from keenflow.devices.remote.fleet import Fleet
from keenflow.devices.remote.link import DEFAULT_PATIENCE_SECONDS, Link, complete
from keenflow.devices.remote.protocol import Peer

_JOB = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")

Workers = Sequence[Any] | Mapping[int, Any] | None

# One change of workers at a time, in all contexts.
_changing = new_lock()
_clusters: "weakref.WeakSet[Cluster]" = weakref.WeakSet()


class Usage(NamedTuple):
    """What a worker holds for this client. A variable counts as a tensor."""

    tensors: int
    bytes: int
    functions: int


class Cluster:
    """A context's connection to a cluster. `connect` makes one."""

    def __init__(self, context: Context, link: Link, job_name: str) -> None:
        self.job_name = job_name
        self._link = link
        self._context = weakref.ref(context)
        self._fleet = Fleet(meetings.install(context).lose)
        self._devices: dict[int, RemoteDevice] = {}
        # The task of each Dask name that has had one.
        self._tasks: dict[Any, int] = {}
        self._is_closed = False
        _clusters.add(self)

    @property
    def devices(self) -> list[str]:
        """The names of the workers' devices, in the order of their tasks."""
        return [device.name for _, device in sorted(self._devices.items())]

    @property
    def addresses(self) -> dict[int, str]:
        """The address of each task's worker."""
        return {task: x.channel.peer.address for task, x in sorted(self._devices.items())}

    @property
    def round_trips(self) -> int:
        """How many messages the client has sent to workers, other than its pings."""
        return self._fleet.round_trips

    @property
    def bytes_sent(self) -> int:
        """The size of those messages."""
        return self._fleet.bytes_sent

    @property
    def bytes_received(self) -> int:
        """The size of the arrays that workers have sent to the client."""
        return self._fleet.bytes_received

    def is_alive(self, task: int | str) -> bool:
        """Whether the worker of a task, given by its number or its name, answers."""
        return self._device(task).channel.ping()

    def usage(self, task: int | str) -> Usage:
        """What the worker of a task holds, once it has run the ops sent so far."""
        return Usage(*self._device(task)._ask("count"))

    def update(self, workers: Workers = None) -> None:
        """Follows the scheduler's workers; or takes just those given, by Dask name or address.

        A worker that keeps its task keeps its tensors. If a given one is dead, nothing changes.
        """
        with _changing:
            context = self._context()
            if self._is_closed or context is None or not context._finalizer.alive:
                raise errors.FailedPreconditionError(None, None, "The cluster is disconnected")
            self._commit(context, self._gather(workers))

    def close(self) -> None:
        """Waits for the ops that were sent, then takes the devices away. The workers run on."""
        with _changing:
            self._is_closed = True
            context = self._context()
            if context is not None:
                self._commit(context, {})

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Cluster /job:{self.job_name} at {self._link.scheduler}: {self.addresses}>"

    def _device(self, task: int | str) -> RemoteDevice:
        for number, device in self._devices.items():
            if task == number or (isinstance(task, str) and _names_task(task, device)):
                return device
        raise errors.invalid(f"There is no task {task!r}. The devices are: {self.devices}")

    def _gather(self, workers: Workers) -> dict[int, RemoteDevice]:
        """The devices after an update, with sessions open on the new workers."""
        names = complete(self._link.workers())
        wanted = self._number(names) if workers is None else _choose(workers, names)
        devices = {
            task: device
            for task, device in self._devices.items()
            if wanted.get(task) == device.channel.peer.address and device.channel.ping()
        }
        new = {task: address for task, address in wanted.items() if task not in devices}
        opened = dict(zip(new, complete(self._open_all(new)), strict=True))
        failures = [x for x in opened.values() if isinstance(x, BaseException)]
        devices |= {task: RemoteDevice(x) for task, x in opened.items() if isinstance(x, Channel)}
        for failure in failures:
            # The scheduler goes on listing a silent worker for minutes.
            if workers is None and isinstance(failure, errors.UnavailableError) and devices:
                warnings.warn(f"A worker is left out. {failure}", RuntimeWarning, stacklevel=3)
                continue
            for task in new.keys() & devices.keys():
                devices[task].close()
            raise failure
        self._tasks = {name: task for name, task in self._tasks.items() if task not in wanted}
        self._tasks |= {names[address]: task for task, address in wanted.items()}
        return devices

    def _number(self, names: Mapping[str, Any]) -> dict[int, str]:
        """A name that has had a task keeps it. The others get new ones, in their names' order."""
        unused = itertools.count(max(self._tasks.values(), default=-1) + 1)
        return {
            self._tasks[name] if name in self._tasks else next(unused): address
            for address, name in sorted(names.items(), key=lambda item: _in_order(item[1]))
        }

    async def _open_all(self, addresses: Mapping[int, str]) -> list[Channel | BaseException]:
        async def open_one(task: int, address: str) -> Channel:
            name = DeviceSpec(self.job_name, 0, task, "CPU", 0).to_string()
            peer = Peer(name, address, uuid.uuid4().hex)
            return Channel(peer, await self._link.open(peer), self._fleet, self._link.patience)

        jobs = itertools.starmap(open_one, addresses.items())
        return await asyncio.gather(*jobs, return_exceptions=True)

    def _commit(self, context: Context, devices: dict[int, RemoteDevice]) -> None:
        old, self._devices = self._devices, devices
        leaving = [device for task, device in old.items() if devices.get(task) is not device]
        if leaving:
            # The workers that stay may have tensors to take from those that leave.
            for device in old.values():
                device.channel.drain()
        for device in leaving:
            if device in context.devices():
                context.remove_device(device.name)
        for task, device in sorted(devices.items()):
            if old.get(task) is not device:
                context.add_device(device)


def connect(cluster: Any, job_name: str, workers: Workers) -> Cluster:
    """Updates the context's cluster if the scheduler and job are the same; else replaces it."""
    if not isinstance(job_name, str) or not _JOB.fullmatch(job_name) or job_name == HOST.job:
        raise errors.invalid(f"{job_name!r} cannot be the name of the workers' job")
    context, link = current_context(), _link_to(cluster)
    with _changing:
        old: Cluster | None = context._resources.get(Cluster)
        same = old and (old._link.scheduler, old.job_name) == (link.scheduler, job_name)
        if old is not None and same and not old._is_closed:
            old._link = link
            old.update(workers)
            return old
        if not context._finalizer.alive:
            raise errors.FailedPreconditionError(None, None, "The context is closed")
        new = Cluster(context, link, job_name)
        devices = new._gather(workers)
        if old is not None:
            old.close()
        packed.installed(context)
        context._resources[Cluster] = new
        new._commit(context, devices)
        return new


def _link_to(cluster: Any) -> Link:
    if isinstance(cluster, Client):
        if cluster.scheduler is None:
            raise errors.FailedPreconditionError(None, None, "The Dask client is not connected")
        address, security = cluster.scheduler.address, cluster.security
    elif isinstance(cluster, str) and cluster:
        address, security = cluster, Security()
    else:
        raise TypeError(f"Expected a Dask client or a scheduler's address, not {cluster!r:.200}.")
    if security.require_encryption and "://" not in address:
        address = f"tls://{address}"
    try:
        address = normalize_address(address)
    except ValueError as failure:
        raise errors.invalid(f"{address!r} is not a scheduler's address: {failure}") from None
    arguments = security.get_connection_args("client")
    if address.startswith("tls://") and arguments["ssl_context"] is None:
        raise errors.invalid(f"{address} needs Dask's TLS settings: pass a client that has them")
    if security.require_encryption and address.startswith("tcp://"):
        raise errors.invalid(f"Dask's settings require TLS, which {address} does not use")
    return Link(address, arguments, _patience())


def _patience() -> float:
    text = os.environ.get("KEENFLOW_WORKER_TIMEOUT", DEFAULT_PATIENCE_SECONDS)
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise errors.invalid(f"KEENFLOW_WORKER_TIMEOUT must be a number of seconds, not {text!r}")


def _choose(workers: Sequence[Any] | Mapping[int, Any], names: Mapping[str, Any]) -> dict[int, str]:
    if isinstance(workers, str):
        raise TypeError(f"`workers` is a list, or a dict by task, not {workers!r}.")
    addresses = {name: address for address, name in names.items()} | {x: x for x in names}
    chosen: dict[int, str] = {}
    for task, worker in workers.items() if isinstance(workers, Mapping) else enumerate(workers):
        if type(task) is not int or not 0 <= task < 10**9:
            raise errors.invalid(f"{task!r} cannot be the number of a task")
        if worker not in addresses:
            message = f"The scheduler has no worker {worker!r}. It has: {dict(names)}"
            raise errors.UnavailableError(None, None, message)
        if addresses[worker] in chosen.values():
            raise errors.invalid(f"The worker {worker!r} is given two tasks")
        chosen[task] = addresses[worker]
    return chosen


def _in_order(name: Any) -> list[Any]:
    """Sorts "worker-2" before "worker-10"."""
    return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"(\d+)", str(name)))]


def _names_task(name: str, device: RemoteDevice) -> bool:
    try:
        spec = DeviceSpec.from_string(name)
    except ValueError:
        return False
    return spec.task is not None and spec.matches(device.spec)


@atexit.register
def _close_all() -> None:
    """A program's last ops still run, and their errors are shown."""
    for cluster in list(_clusters):
        cluster.close()
