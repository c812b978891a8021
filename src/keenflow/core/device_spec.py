"""Device names, whole or in part."""

import functools
import re
from typing import NamedTuple

__all__ = ["DeviceSpec"]

_LONGEST_NAME = 1024
_NAME = r"[A-Za-z][A-Za-z0-9_]*"
_NUMBER = r"([0-9]{1,9}|\*)"
_PARTS = {
    ("job",): re.compile(r"job:([A-Za-z][A-Za-z0-9_-]*|\*)"),
    ("replica",): re.compile(f"replica:{_NUMBER}"),
    ("task",): re.compile(f"task:{_NUMBER}"),
    ("device_type", "device_index"): re.compile(
        rf"(?:device:|(?=(?i:cpu|gpu|tpu)(?::|$))|(?=[A-Z]))({_NAME}|\*)(?::{_NUMBER})?"
    ),
}


def _number(given: int | str | None) -> int | None:
    return None if given is None else int(given)


class _Parts(NamedTuple):
    job: str | None
    replica: int | None
    task: int | None
    device_type: str | None
    device_index: int | None


class DeviceSpec(_Parts):
    """A device's name in parts. A part that is None matches any device."""

    __slots__ = ()

    def __new__(
        cls,
        job: str | None = None,
        replica: int | str | None = None,
        task: int | str | None = None,
        device_type: str | None = None,
        device_index: int | str | None = None,
    ) -> "DeviceSpec":
        kind = device_type and device_type.upper()
        return super().__new__(
            cls, job, _number(replica), _number(task), kind, _number(device_index)
        )

    @staticmethod
    def from_string(spec: str) -> "DeviceSpec":
        """Reads a name such as `/job:worker/task:1/device:CPU:0`, `/cpu:1` or `CPU:0`."""
        return _parse(spec)

    parse_from_string = from_string

    def to_string(self) -> str:
        names = ("job", "replica", "task")
        text = "".join(f"/{n}:{x}" for n, x in zip(names, self, strict=False) if x is not None)
        if self.device_type is None:
            return text
        index = "*" if self.device_index is None else self.device_index
        return f"{text}/device:{self.device_type}:{index}"

    def replace(self, **parts: str | int | None) -> "DeviceSpec":
        return DeviceSpec(**{**self._asdict(), **parts})

    def make_merged_spec(self, dev: "DeviceSpec") -> "DeviceSpec":
        """This name with the parts that `dev` gives in place of its own."""
        return self._replace(**{name: x for name, x in dev._asdict().items() if x is not None})

    def matches(self, other: "DeviceSpec") -> bool:
        """Whether `other` has every part that this name gives."""
        return all(mine in (None, theirs) for mine, theirs in zip(self, other, strict=True))


ANYWHERE = DeviceSpec()
HOST = DeviceSpec("localhost", 0, 0, "CPU", 0)
HOST_NAME = HOST.to_string()


def as_spec(name: "str | DeviceSpec") -> DeviceSpec:
    if not isinstance(name, str | DeviceSpec):
        raise ValueError(f"A device's name is a string or a DeviceSpec, not {name!r}.")
    return _parse(name if isinstance(name, str) else name.to_string())


@functools.lru_cache(maxsize=1024)
def _parse(name: str) -> DeviceSpec:
    if len(name) > _LONGEST_NAME:
        raise ValueError(
            f"A device's name has at most {_LONGEST_NAME} characters, not {len(name)}."
        )
    parts: dict[str, str | None] = {}
    for text in filter(None, name.split("/")):
        for fields, pattern in _PARTS.items():
            if fields[0] not in parts and (found := pattern.fullmatch(text)):
                parts.update(zip(fields, found.groups(), strict=True))
                break
        else:
            raise ValueError(f"Malformed device name {name!r}: cannot read the part {text!r}.")
    return DeviceSpec(**{field: text for field, text in parts.items() if text != "*"})
