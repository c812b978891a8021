"""Devices, strategies and summaries."""

EXPORTS: dict[str, str] = {
    "devices.parallel": "ParallelDevice",
    "distribute.losses": "nn.compute_average_loss nn.scale_regularization_loss",
    "distribute.merging": """
        __internal__.distribute.interim.maybe_merge_call
        __internal__.distribute.strategy_supports_no_merge_call
    """,
    "distribute.tpu": "tpu.experimental.initialize_tpu_system",
    "formats.events": "compat.v1.Event compat.v1.Summary compat.v1.SummaryMetadata",
    "ops.variable_creators": "variable_creator_scope",
    "runtime.summaries.graphs": """
        summary.graph summary.trace_export summary.trace_off summary.trace_on
    """,
    "runtime.summaries.kinds": """
        summary.audio summary.histogram summary.image summary.scalar summary.text
    """,
    "runtime.summaries.writers": """
        summary.SummaryWriter summary.create_file_writer summary.create_noop_writer summary.flush
        summary.record_if summary.experimental.get_step summary.experimental.set_step
    """,
    "runtime.summaries.writing": """
        summary.should_record_summaries summary.write summary.experimental.summary_scope
        summary.experimental.write_raw_pb
    """,
}
