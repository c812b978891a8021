"""Event files, which TensorBoard reads: TFRecord files of `Event` messages."""

import itertools
import os
import platform
import threading
import time
import weakref
from typing import Any

from keenflow.core import errors
from keenflow.formats import files, messages, records, streams
from keenflow.formats.messages import Message, Table

_TABLE = Table(
    "events",
    {
        "PluginData": "1 plugin_name string, 2 content bytes",
        "SummaryMetadata": """
            1 plugin_data PluginData, 2 display_name string, 3 summary_description string,
            4 data_class DataClass
        """,
        "SummaryImage": """
            1 height int32, 2 width int32, 3 colorspace int32, 4 encoded_image_string bytes
        """,
        "SummaryAudio": """
            1 sample_rate float, 2 num_channels int64, 3 length_frames int64,
            4 encoded_audio_string bytes, 5 content_type string
        """,
        "SummaryValue": """
            1 tag string, 2 simple_value float|value, 4 image SummaryImage|value,
            5 histo HistogramProto|value, 6 audio SummaryAudio|value, 8 tensor TensorProto|value,
            7 node_name string, 9 metadata SummaryMetadata
        """,
        "Summary": "1 value SummaryValue*",
        "SourceMetadata": "1 writer string",
        "Event": """
            1 wall_time double, 2 step int64, 3 file_version string|what, 4 graph_def bytes|what,
            5 summary Summary|what, 10 source_metadata SourceMetadata
        """,
    },
    {
        "DataClass": {
            number: f"DATA_CLASS_{name}"
            for number, name in enumerate(["UNKNOWN", "SCALAR", "TENSOR", "BLOB_SEQUENCE"])
        }
    },
)

Event, Summary, SummaryMetadata = _TABLE.Event, _TABLE.Summary, _TABLE.SummaryMetadata
# In TensorFlow's schema these are nested, and programs name them so.
SummaryMetadata.PluginData = _TABLE.PluginData
Summary.Value, Summary.Image = _TABLE.SummaryValue, _TABLE.SummaryImage
Summary.Audio = _TABLE.SummaryAudio

_serials = itertools.count()


def plugin_metadata(plugin: str, description: str | None = None, content: bytes = b"") -> bytes:
    """What tells TensorBoard which of its pages shows a summary."""
    data = {"plugin_name": plugin, "content": content}
    return messages.serialize(SummaryMetadata(plugin_data=data, summary_description=description))


class _Queue:
    """Apart from its `EventFile`, so that it can be written out when that is dropped."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.records: list[bytes] = []
        self.lock = threading.Lock()
        self.flushed = time.monotonic()

    def flush(self) -> None:
        with self.lock:
            waiting, self.records, self.flushed = self.records, [], time.monotonic()
            if waiting:
                # Opened each time, so a writer holds no descriptor, and notices a deleted folder.
                with files.reporting("write", self.path), open(self.path, "ab") as file:
                    file.write(b"".join(waiting))

    def abandon(self) -> None:
        """Nobody is left to hear that the folder has gone, as temporary ones do."""
        if os.path.exists(self.path):
            self.flush()


class EventFile:
    """A new file in `folder`. It is a resource, whose handle the summary ops take."""

    shape = None

    def __init__(self, folder: Any, max_queue: int, flush_millis: int, suffix: str) -> None:
        folder = streams.local_path(folder)
        unique = f"{int(time.time())}.{platform.node()}.{os.getpid()}.{next(_serials)}"
        self._queue = _Queue(os.path.join(folder, f"events.out.tfevents.{unique}{suffix}"))
        self._max_queue, self._patience = max_queue, flush_millis / 1000
        self.is_closed = False
        with files.reporting("write", folder):
            files.make_folders(folder)
        self.add(Event(file_version="brain.Event:2", source_metadata={"writer": "keenflow"}))
        self.flush()
        _open_queues.add(self._queue)
        weakref.finalize(self, self._queue.abandon)

    def add(self, event: Message) -> None:
        queue = self._queue
        if self.is_closed:
            raise errors.NotFoundError(None, None, f"The writer of {queue.path} is closed")
        event.wall_time = time.time()
        record = records.framed(messages.serialize(event))
        with queue.lock:
            queue.records.append(record)
        is_late = time.monotonic() - queue.flushed > self._patience
        if is_late or len(queue.records) > self._max_queue:
            queue.flush()

    def flush(self) -> None:
        self._queue.flush()

    def close(self) -> bool:
        was_open, self.is_closed = not self.is_closed, True
        self.flush()
        return was_open


_open_queues: "weakref.WeakSet[_Queue]" = weakref.WeakSet()


def _after_fork() -> None:
    """What waits in a queue is the parent's to write."""
    for queue in _open_queues:
        queue.records, queue.lock = [], threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
