"""Devices and strategies."""

EXPORTS: dict[str, str] = {
    "devices.parallel": "ParallelDevice",
    "distribute.losses": "nn.compute_average_loss nn.scale_regularization_loss",
    "distribute.merging": """
        __internal__.distribute.interim.maybe_merge_call
        __internal__.distribute.strategy_supports_no_merge_call
    """,
    "distribute.tpu": "tpu.experimental.initialize_tpu_system",
    "ops.variable_creators": "variable_creator_scope",
}
