"""LevelDB's sorted table, which is the form of a checkpoint's index.

The file is blocks of entries, a block that lists those blocks, and a footer that points to it.
"""

from collections.abc import Iterator, Mapping, Sequence

from keenflow.formats.bundle.encoding import checksum, read_varints, unsnappy, varint
from keenflow.formats.limits import MOST_INDEX_GROWTH

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_BLOCK_BYTES = 2**18
_PLAIN, _SNAPPY = 0, 1
# Writers spell out every 16th key. A file whose keys outgrow it by more is not a writer's.
_MOST_KEY_GROWTH = 64


def read_table(data: bytes) -> dict[bytes, bytes]:
    """Every entry. Raises ValueError if the table is damaged."""
    if len(data) < _FOOTER_BYTES or not data.endswith(_MAGIC):
        raise ValueError("it is cut off, or is not a checkpoint's index")
    (_, _, offset, size), _ = read_varints(data[-_FOOTER_BYTES:], 0, 4)
    entries: dict[bytes, bytes] = {}
    end, room = 0, len(data) + MOST_INDEX_GROWTH

    def read(offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
        nonlocal room
        for key, value in _entries(_block(data, offset, size, room)):
            room -= len(key) + len(value)
            if room < 0:
                raise _too_large()
            yield key, value

    for _, handle in read(offset, size):
        (offset, size), _ = read_varints(handle, 0, 2)
        if offset < end:
            raise ValueError("its blocks overlap")
        entries.update(read(offset, size))
        end = offset + size
    return entries


def _too_large() -> ValueError:
    return ValueError(f"it would grow by over {MOST_INDEX_GROWTH} bytes when it is unpacked")


def _block(data: bytes, offset: int, size: int, room: int) -> bytes:
    end = offset + size
    if end + 5 > len(data):
        raise ValueError("a block lies beyond the end of the file")
    if checksum(data[offset : end + 1]) != int.from_bytes(data[end + 1 : end + 5], "little"):
        raise ValueError("a block's checksum does not match, so the file is corrupt")
    if data[end] not in (_PLAIN, _SNAPPY):
        raise ValueError(f"a block has the unknown compression {data[end]}")
    if data[end] == _SNAPPY and read_varints(data, offset, 1)[0][0] > room:
        raise _too_large()
    return unsnappy(data[offset:end]) if data[end] == _SNAPPY else data[offset:end]


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """An entry holds only the end of its key, where that differs from the key before."""
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    key, at, room = b"", 0, _MOST_KEY_GROWTH * len(block)
    while at < end:
        (shared, own, size), at = read_varints(block, at, 3)
        room -= shared
        if shared > len(key) or room < 0:
            break
        key = key[:shared] + block[at : at + own]
        yield key, block[at + own : (at := at + own + size)]
    if at != end:
        raise ValueError("a block's entries are malformed")


def write_table(entries: Mapping[bytes, bytes]) -> bytes:
    out = bytearray()

    def add_block(pairs: Sequence[tuple[bytes, bytes]]) -> bytes:
        # With every key spelled out, every entry is a point at which a search can start.
        block, starts = bytearray(), bytearray()
        for key, value in pairs:
            starts += len(block).to_bytes(4, "little")
            block += b"\x00" + varint(len(key)) + varint(len(value)) + key + value
        block += (starts or bytes(4)) + max(len(pairs), 1).to_bytes(4, "little")
        handle = varint(len(out)) + varint(len(block))
        block.append(_PLAIN)
        out.extend(block + checksum(bytes(block)).to_bytes(4, "little"))
        return handle

    index, pending, size = [], [], 0
    for place, (key, value) in enumerate(sorted(entries.items()), 1):
        pending.append((key, value))
        size += len(key) + len(value)
        if size >= _BLOCK_BYTES or place == len(entries):
            index.append((key, add_block(pending)))
            pending, size = [], 0
    handles = add_block([]) + add_block(index)
    return bytes(out + handles.ljust(_FOOTER_BYTES - len(_MAGIC), b"\x00") + _MAGIC)
