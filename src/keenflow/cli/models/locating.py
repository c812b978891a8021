"""Which model a path and `--tags` mean."""

from pathlib import Path

from keenflow.formats.model_files import contains_saved_model, read_meta_graphs
from keenflow.formats.model_names import BINARY_NAME, TEXT_NAME

_MODEL_SUFFIXES = (".pb", ".pbtxt", ".h5", ".keras", ".tflite")


def locate(path: Path) -> Path:
    """A SavedModel's folder, or a file that should be a frozen graph."""
    if not path.exists():
        raise OSError(f"There is no file or folder {path}")
    if not path.is_dir():
        return path.parent if path.name in (BINARY_NAME, TEXT_NAME) else path
    if contains_saved_model(path):
        return path
    inside = sorted(path.iterdir())
    models = [x for x in inside if contains_saved_model(x)]
    if versions := [x for x in models if x.name.isdecimal()]:
        return max(versions, key=lambda x: int(x.name))
    files = [x for x in inside if x.suffix in _MODEL_SUFFIXES and x.is_file()]
    if len(files) == 1 and not models:
        return files[0]
    found = ", ".join(map(str, [*models, *files]))
    advice = f". Name one of: {found}" if found else ""
    raise OSError(f"{path} has neither a {BINARY_NAME} nor numbered versions{advice}")


def tag_sets(path: Path, tags: str | None) -> list[list[str]]:
    """Those of all the graphs, or of the one that `tags` chooses. A frozen graph has none."""
    if not path.is_dir():
        if tags is not None:
            raise ValueError(f"{path} is a frozen graph, which has no tags")
        return []
    sets = [sorted(set(x.meta_info_def.tags)) for x in read_meta_graphs(str(path))]
    if tags is None:
        return sets
    wanted = sorted({tag.strip() for tag in tags.split(",")} - {""})
    if wanted not in sets:
        raise ValueError(f"{path} has no graph with the tags {wanted}, only {listed(sets)}")
    return [wanted]


def listed(sets: list[list[str]]) -> str:
    return " or ".join(f"--tags {','.join(tags)!r}" for tags in sets)
