"""Devices and strategies."""

EXPORTS: dict[str, str] = {
    "devices.parallel": "ParallelDevice",
    "ops.variable_creators": "variable_creator_scope",
}
