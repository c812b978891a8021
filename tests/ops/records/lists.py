"""Lists of tensors."""

import numpy as np

from tests.ops.samples import Bad, Differs, Record, Sample, rand, raw

_DTYPES = ("float32", "int64", "string")


def _op(tf, name, handle, **arguments):
    return raw(tf, f"TensorList{name}", input_handle=handle, **arguments)


def _list(tf, x, shape=-1):
    return raw(tf, "TensorListFromTensor", tensor=x, element_shape=shape)


def _read(tf, name, handle, like, shape=-1, **more):
    return _op(tf, name, handle, element_shape=shape, element_dtype=like.dtype, **more)


def _stack(tf, handle, like, shape=-1, **more):
    return _read(tf, "Stack", handle, like, shape, **more)


def _reserved(tf, x, count=3, shape=(2,)):
    return raw(
        tf, "TensorListReserve", element_shape=shape, num_elements=count, element_dtype=x.dtype
    )


def _set(tf, handle, index, x, **more):
    return _op(tf, "SetItem", handle, index=index, item=x, **more)


def _pushed(tf, *items, limit=-1):
    dtype = items[0].dtype
    handle = raw(
        tf, "EmptyTensorList", element_shape=-1, max_num_elements=limit, element_dtype=dtype
    )
    for item in items:
        handle = _op(tf, "PushBack", handle, tensor=item)
    return handle


def _popped(tf, x):
    rest, last = _read(tf, "PopBack", _list(tf, x), x, [2])
    return _stack(tf, rest, x, [2]), last


def _scattered(tf, name, x, places, **more):
    handle = raw(tf, f"TensorList{name}", tensor=x, indices=places, element_shape=[2], **more)
    return _stack(tf, handle, x, [2])


def _into(tf, x, rows, places):
    handle = _op(tf, "ScatterIntoExistingList", _list(tf, x), tensor=rows, indices=places)
    return _stack(tf, handle, x, [2], num_elements=3)


def _concat(tf, handle, like):
    return _read(tf, "ConcatV2", handle, like, [-1, 2], leading_dims=tf.zeros([0], tf.int64))


def _split(tf, x, lengths):
    handle = raw(tf, "TensorListSplit", tensor=x, element_shape=[-1, 2], lengths=lengths)
    return [_read(tf, "GetItem", handle, x, [-1, 2], index=index) for index in (0, 2)]


def _element_shapes(tf, x):
    return [
        _op(tf, "ElementShape", _list(tf, x, shape), shape_type=tf.int64)
        for shape in (-1, [-1], [2])
    ]


RECORDS = [
    Record(
        "EmptyTensorList",
        Sample(lambda tf, x: _stack(tf, _pushed(tf, x, x, limit=2), x), rand(2)),
        Bad(lambda tf, x: _stack(tf, _pushed(tf, x, x, limit=1), x), rand(2), names="PushBack"),
    ),
    Record(
        "TensorListReserve",
        Sample(
            lambda tf, x: _stack(tf, _reserved(tf, x), x, [2]), rand(2), dtypes=_DTYPES, order=0
        ),
        Bad(lambda tf, x, n: _stack(tf, _reserved(tf, x, n), x), rand(2), np.int32(-2)),
    ),
    Record(
        "TensorListFromTensor",
        Sample(lambda tf, x: _stack(tf, _list(tf, x), x), rand(3, 2), dtypes=_DTYPES),
        Sample(lambda tf, x: _stack(tf, _list(tf, x, [2]), x, [2]), rand(0, 2)),
        Bad(lambda tf, x: _stack(tf, _list(tf, x), x), rand(), traced=False),
        Bad(lambda tf, x: _stack(tf, _list(tf, x, [3]), x), rand(3, 2), traced=False),
    ),
    Record(
        "TensorListGetItem",
        Sample(
            lambda tf, x, i: _read(tf, "GetItem", _list(tf, x), x, [2], index=i),
            rand(3, 2),
            np.int32(1),
            dtypes=_DTYPES,
        ),
        [
            Bad(lambda tf, x, i: _read(tf, "GetItem", _list(tf, x), x, index=i), rand(3), index)
            for index in np.int32([3, -1])
        ],
    ),
    Record(
        "TensorListSetItem",
        Sample(lambda tf, x, y: _stack(tf, _set(tf, _list(tf, x), 1, y), x), rand(3, 2), rand(2)),
        Sample(
            lambda tf, x: _stack(
                tf, _set(tf, _reserved(tf, x), 4, x, resize_if_index_out_of_bounds=True), x, [2]
            ),
            rand(2),
        ),
        Bad(lambda tf, x: _stack(tf, _set(tf, _reserved(tf, x), 3, x), x), rand(2)),
        Bad(lambda tf, x: _stack(tf, _set(tf, _reserved(tf, x), 0, x), x), rand(3), traced=False),
    ),
    Record(
        "TensorListPushBack",
        Sample(lambda tf, x, y: _stack(tf, _pushed(tf, x, y, x), x), rand(2), rand(2)),
        Bad(lambda tf, x, y: _stack(tf, _pushed(tf, x, y), x), rand(), np.int32(1), traced=False),
    ),
    Record("TensorListPopBack", Sample(_popped, rand(3, 2)), Bad(_popped, rand(0, 2))),
    Record(
        "TensorListStack",
        Sample(lambda tf, x: _stack(tf, _list(tf, x), x, [2], num_elements=70), rand(70, 2)),
        Bad(lambda tf, x: _stack(tf, _list(tf, x), x, num_elements=2), rand(3, 2)),
        Bad(lambda tf, x, y: _stack(tf, _pushed(tf, x, y), x), rand(2), rand(3)),
        Bad(lambda tf, x: _stack(tf, _reserved(tf, x, shape=-1), x), rand(2)),
    ),
    Record(
        "TensorListGather",
        Sample(lambda tf, x: _read(tf, "Gather", _list(tf, x), x, [2], indices=[2, 0]), rand(3, 2)),
        Sample(
            lambda tf, x: _read(tf, "Gather", _list(tf, x), x, [2], indices=[1, 1]),
            rand(3, 2),
            differs=Differs(
                "The gradients of an element that is gathered twice are summed.",
                instead=lambda tf, x: tf.stack([x[1], x[1]]),
            ),
        ),
        Bad(lambda tf, x: _read(tf, "Gather", _list(tf, x), x, indices=[3]), rand(3, 2)),
    ),
    Record(
        "TensorListScatter",
        Sample(lambda tf, x: _scattered(tf, "Scatter", x, [3, 0]), rand(2, 2)),
        Bad(lambda tf, x: _scattered(tf, "Scatter", x, [0]), rand(2, 2)),
    ),
    Record(
        "TensorListScatterV2",
        Sample(lambda tf, x: _scattered(tf, "ScatterV2", x, [2, 0], num_elements=4), rand(2, 2)),
        Bad(lambda tf, x: _scattered(tf, "ScatterV2", x, [2, 0], num_elements=2), rand(2, 2)),
        Bad(lambda tf, x: _scattered(tf, "ScatterV2", x, [-1, 0], num_elements=2), rand(2, 2)),
    ),
    Record(
        "TensorListScatterIntoExistingList",
        Sample(lambda tf, x, rows: _into(tf, x, rows, [2, 0]), rand(3, 2), rand(2, 2)),
        Sample(
            lambda tf, x, rows: _into(tf, x, rows, [1, 1]),
            rand(3, 2),
            rand(2, 2),
            differs=Differs(
                "A row that a later one replaces has no gradient.",
                instead=lambda tf, x, rows: tf.stack([x[0], rows[1], x[2]]),
            ),
        ),
        Bad(lambda tf, x, rows: _into(tf, x, rows, [0]), rand(3, 2), rand(2, 2)),
    ),
    Record(
        "TensorListConcatV2",
        Sample(lambda tf, x, y: _concat(tf, _pushed(tf, x, y), x), rand(1, 2), rand(3, 2)),
        Bad(lambda tf, x, y: _concat(tf, _pushed(tf, x, y), x), rand(1, 2), rand(3, 3)),
    ),
    Record(
        "TensorListSplit",
        Sample(_split, rand(4, 2), np.int64([1, 0, 3])),
        Bad(_split, rand(4, 2), np.int64([1, 1, 1])),
        Bad(_split, rand(4, 2), np.int64([-1, 2, 3])),
    ),
    Record("TensorListLength", Sample(lambda tf, x: _op(tf, "Length", _list(tf, x)), rand(3, 2))),
    Record(
        "TensorListElementShape",
        Sample(
            _element_shapes,
            rand(3, 2),
            differs=Differs(
                "A trace does not follow the element shape of a raw list.",
                **dict.fromkeys(("static", "any_size", "any_rank"), [None] * 3),
            ),
        ),
    ),
    Record(
        "TensorListResize",
        [
            Sample(
                lambda tf, x, n: _stack(tf, _op(tf, "Resize", _list(tf, x), size=n), x, [2]),
                rand(3, 2),
                size,
            )
            for size in np.int32([2, 5])
        ],
        Bad(lambda tf, x: _stack(tf, _op(tf, "Resize", _list(tf, x), size=-1), x), rand(3)),
    ),
]
