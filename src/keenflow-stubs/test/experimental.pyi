# Written by `make public-api`.
from keenflow.api._settings import sync_devices as sync_devices
