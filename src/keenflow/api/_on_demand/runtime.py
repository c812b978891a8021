"""Devices and strategies."""

EXPORTS: dict[str, str] = {
    "devices.parallel": "ParallelDevice",
}
