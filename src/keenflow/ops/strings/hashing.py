"""The ops that hash strings into buckets, bit for bit as TensorFlow does."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core.attributes import Attr
from keenflow.core.errors import invalid
from keenflow.core.op import Op
from keenflow.core.tensor import Array
from keenflow.ops.strings.elements import each, listed, on_elements, run, shaped_like
from keenflow.ops.strings.fingerprints import fingerprints

_MULTIPLIER, _SHIFT, _SEED = np.uint64(0xC6A4A7935BD1E995), 47, np.uint64(0xDECAFCAFFE)


def _murmur_of_one_length(strings: Array, size: int) -> Array:
    """MurmurHash64A, on all the strings at once."""
    padded = np.zeros((len(strings), size // 8 * 8 + 8), np.uint8)
    padded[:, :size] = np.frombuffer(b"".join(strings), np.uint8).reshape(len(strings), size)
    words = padded.view("<u8")
    mixed = words[:, :-1] * _MULTIPLIER
    hashes = np.full(len(strings), size, np.uint64) * _MULTIPLIER ^ _SEED
    for column in ((mixed ^ mixed >> _SHIFT) * _MULTIPLIER).T:
        hashes = (hashes ^ column) * _MULTIPLIER
    if size % 8:
        hashes = (hashes ^ words[:, -1]) * _MULTIPLIER
    hashes = (hashes ^ hashes >> _SHIFT) * _MULTIPLIER
    result: Array = hashes ^ hashes >> _SHIFT
    return result


def _murmur(x: Array) -> Array:
    sizes = each(len, x.ravel(), np.int64)
    order, hashes = sizes.argsort(), np.empty(x.size, np.uint64)
    distinct, starts = np.unique(sizes[order], return_index=True)
    for size, group in zip(distinct.tolist(), np.split(order, starts)[1:], strict=True):
        hashes[group] = _murmur_of_one_length(x.take(group), size)
    return hashes.reshape(x.shape)


def _siphash(x: Array, key: tuple[int, ...]) -> Array:
    from siphash24 import siphash24

    if len(key) != 2:
        raise invalid(f"`key` must be two integers, not {len(key)}")
    secret = struct.pack("<2Q", *[part % 2**64 for part in key])
    hashes = [siphash24(text, key=secret).intdigest() for text in listed(x)]
    return shaped_like(x, hashes, np.int64).view(np.uint64)


def _declare(name: str, argument: str, hash_all: Callable[..., Array], **attrs: Any) -> Op:
    def kernel(x: Array, num_buckets: int, **given: Any) -> Array:
        if num_buckets < 1:
            raise invalid(f"`num_buckets` must be at least 1, not {num_buckets}")
        return hash_all(x, **given) % np.uint64(num_buckets)

    attrs = {"num_buckets": Attr("int"), **attrs}
    return on_elements(name, kernel, attrs, inputs=f"{argument}: string", output="int64")


StringToHashBucket = _declare("StringToHashBucket", "string_tensor", _murmur)
StringToHashBucketFast = _declare("StringToHashBucketFast", "input", fingerprints)
StringToHashBucketStrong = _declare(
    "StringToHashBucketStrong", "input", _siphash, key=Attr("list(int)")
)


def to_hash_bucket(input: Any, num_buckets: int, name: str | None = None) -> Any:
    """Each string's MurmurHash, modulo `num_buckets`."""
    return run(StringToHashBucket, input, num_buckets=num_buckets)


def to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Any:
    """Each string's FarmHash fingerprint, modulo `num_buckets`."""
    return run(StringToHashBucketFast, input, num_buckets=num_buckets)


def to_hash_bucket_strong(input: Any, num_buckets: int, key: Any, name: str | None = None) -> Any:
    """Each string's SipHash under a `key` of two integers, modulo `num_buckets`."""
    return run(StringToHashBucketStrong, input, num_buckets=num_buckets, key=key)
