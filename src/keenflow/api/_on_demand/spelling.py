"""A shorthand for the tables."""


def under(namespaces: str, names: str) -> str:
    """Each name in each namespace. `tf` stands for the top level."""
    prefixes = ["" if namespace == "tf" else f"{namespace}." for namespace in namespaces.split()]
    return "".join(f" {prefix}{name} " for prefix in prefixes for name in names.split())
