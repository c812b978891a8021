"""Checkpoints, and the saving of models."""

EXPORTS: dict[str, str] = {
    "core.trackable": """
        __internal__.tracking.Trackable saved_model.experimental.TrackableResource
    """,
    "distribute.values": """
        types.experimental.distributed.Mirrored types.experimental.distributed.PerReplica
    """,
    "function.concrete": "types.experimental.ConcreteFunction",
    "function.polymorphic": """
        types.experimental.GenericFunction=Function types.experimental.PolymorphicFunction=Function
    """,
    "ops.assets": "saved_model.Asset",
    "saving.checkpoint": "train.Checkpoint train.CheckpointOptions",
    "saving.checkpoint_files": """
        train.checkpoints_iterator train.get_checkpoint_state train.latest_checkpoint
        train.list_variables train.load_checkpoint train.load_variable
    """,
    "saving.containers": "__internal__.tracking.wrap",
    "saving.export": "saved_model.save saved_model.SaveOptions",
    "saving.manager": "train.CheckpointManager",
    "saving.object_graph": "train.TrackableView",
    "saving.tracking": """
        __internal__.tracking.AutoTrackable __internal__.tracking.no_automatic_dependency_tracking
        __internal__.tracking.sticky_attribute_assignment
    """,
}
