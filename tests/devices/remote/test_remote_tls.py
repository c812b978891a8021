"""Dask's TLS settings cover the client's connections and those between workers."""

import shutil
import subprocess

import dask
import pytest
from distributed import Security

import keenflow as tf
from tests.devices.remote.clusters import W0, W1, on, started

ROLES = ("client", "scheduler", "worker")

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the keys")


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    files = {name: str(folder / name) for name in ("key", "cert")}
    settings = {f"tls.{role}.{name}": path for role in ROLES for name, path in files.items()}
    settings |= {"tls.ca-file": files["cert"], "require-encryption": True}
    return {f"distributed.comm.{name}": value for name, value in settings.items()}


@pytest.fixture(scope="module")
def client(settings):
    with dask.config.set(settings):
        security = Security()
    with started(2, security=security) as client:
        yield client


def check_connection(cluster):
    assert [address[:6] for address in cluster.addresses.values()] == ["tls://"] * 2
    x = on(W0, 2.0)
    with tf.device(W1):
        assert float(x * 3) == 6


def test_a_clients_security_is_used(cluster):
    check_connection(cluster)


def test_an_address_is_reached_with_dasks_configuration(context, client, settings):
    with dask.config.set(settings):
        address = client.scheduler.address.removeprefix("tls://")
        check_connection(tf.config.experimental_connect_to_cluster(address))


def test_an_encrypted_cluster_is_not_reached_without_the_settings(context, client):
    with pytest.raises(tf.errors.InvalidArgumentError, match="TLS"):
        tf.config.experimental_connect_to_cluster(client.scheduler.address)


def test_a_plain_address_is_refused_where_encryption_is_required(context, client, settings):
    address = client.scheduler.address.replace("tls://", "tcp://")
    with dask.config.set(settings), pytest.raises(tf.errors.InvalidArgumentError, match="TLS"):
        tf.config.experimental_connect_to_cluster(address)
