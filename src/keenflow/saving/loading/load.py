"""`tf.saved_model.load`."""

from typing import Any

from keenflow.core.naming import name_scope
from keenflow.core.state import switch_context
from keenflow.formats.folder_locks import turn_at
from keenflow.formats.model_files import ModelFiles
from keenflow.saving.loading.objects import load_objects


class LoadOptions:
    """All of them are for ways of loading that keenflow lacks, so each must have its default."""

    def __init__(
        self,
        allow_partial_checkpoint: bool = False,
        experimental_io_device: str | None = None,
        experimental_skip_checkpoint: bool = False,
        experimental_variable_policy: Any = None,
        experimental_load_function_aliases: bool = False,
    ) -> None:
        self.allow_partial_checkpoint = allow_partial_checkpoint
        self.experimental_io_device = experimental_io_device
        self.experimental_skip_checkpoint = experimental_skip_checkpoint
        self.experimental_variable_policy = experimental_variable_policy
        self.experimental_load_function_aliases = experimental_load_function_aliases


def load(export_dir: Any, tags: Any = None, options: LoadOptions | None = None) -> Any:
    """The object that was saved in a folder, with its `signatures`.

    `tags` chooses among the graphs of a model that has several.
    """
    for option, value in vars(options or LoadOptions()).items():
        # All files are read by this process, which is the job `localhost`.
        if value and (option, value) != ("experimental_io_device", "/job:localhost"):
            raise NotImplementedError(f"keenflow's LoadOptions has no `{option}` yet.")
    with turn_at(export_dir, alone=False):
        return _loaded(ModelFiles(export_dir, tags))


def _loaded(model: ModelFiles) -> Any:
    with switch_context(None), name_scope(""), model.blamed():
        if model.meta.HasField("object_graph_def"):
            root = load_objects(model)
        else:
            from keenflow.saving.loading.version1 import load_graph

            root = load_graph(model)
    info = model.meta.meta_info_def
    vars(root).update(
        tensorflow_version=info.tensorflow_version,
        tensorflow_git_version=info.tensorflow_git_version,
    )
    return root
