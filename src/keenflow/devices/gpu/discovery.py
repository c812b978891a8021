"""Finds this machine's cards. That starts CUDA, so it waits until a device is first needed."""

import functools
import importlib.util
import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from keenflow.core.device_spec import HOST
from keenflow.core.devices import Device

if TYPE_CHECKING:
    from keenflow.devices.gpu.card import Card

# That of NVIDIA's driver, and that through which Windows lends its cards to Linux.
DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")
_NO_DEVICE = 100


def may_have_cards() -> bool:
    return any(map(os.path.exists, DRIVER_FILES)) and importlib.util.find_spec("cupy") is not None


@functools.cache
def cards() -> Sequence["Card"]:
    if not may_have_cards():
        return ()
    try:
        from keenflow.devices.gpu import cupy_card

        return tuple(map(cupy_card.CupyCard, range(cupy_card.count())))
    except (ImportError, RuntimeError) as error:
        # An empty CUDA_VISIBLE_DEVICES is no fault.
        if getattr(error, "status", None) != _NO_DEVICE:
            advice = "pip install 'keenflow[gpu]' installs all that it needs but the driver"
            warnings.warn(f"keenflow cannot use a GPU: {error}. {advice}.", stacklevel=1)
        return ()


def devices_of(chosen: Sequence["Card"]) -> list[Device]:
    """They are numbered from 0, whichever cards they are."""
    if not chosen:
        return []
    from keenflow.devices.gpu.device import GpuDevice

    specs = [HOST._replace(device_type="GPU", device_index=n) for n in range(len(chosen))]
    return [GpuDevice(spec.to_string(), card) for spec, card in zip(specs, chosen, strict=True)]
