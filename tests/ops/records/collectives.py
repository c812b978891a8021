"""Collectives in a group of one, and the parallel device's ops away from it."""

from tests.ops.samples import Bad, Differs, Record, Sample, rand, raw

_DTYPES = ("float32", "float64", "float16", "int32", "int64")
_KEYS = {"group_size": 1, "group_key": 900}
_TOKENS = {"ordering_token": []}
_SUM = {"merge_op": "Add", "final_op": "Div"}
_ITSELF = Differs("TensorFlow fails on a group of one", instead=lambda tf, x: tf.identity(x))


def _alone(op, first_instance, differs=None, **arguments):
    """TensorFlow wants a new instance key for each shape and dtype. It has no gradients here."""

    def call(instance):
        return lambda tf, x: raw(tf, op, input=x, instance_key=instance, **_KEYS, **arguments)

    return Record(
        op,
        [
            Sample(call(first_instance + place), rand(1, 3), dtypes=dtype, order=0, differs=differs)
            for place, dtype in enumerate(_DTYPES)
        ],
    )


def _receiver(op):
    def call(tf):
        return raw(tf, op, T=tf.string, shape=[2], instance_key=99, **_KEYS)

    return Record(op, Bad(call, traced=False))


RECORDS = [
    _alone("CollectiveReduce", 10, subdiv_offsets=[], **_SUM),
    _alone("CollectiveReduceV2", 20, **_SUM, **_TOKENS),
    _alone("CollectiveGather", 30, shape=[1, 3]),
    _alone("CollectiveGatherV2", 40, **_TOKENS),
    _alone("CollectiveAllToAllV2", 50, **_TOKENS),
    _alone("CollectiveReduceScatterV2", 60, _ITSELF, **_SUM, **_TOKENS),
    _alone("CollectiveBcastSend", 70, _ITSELF, shape=[1, 3]),
    _alone("CollectiveBcastSendV2", 80, _ITSELF),
    _receiver("CollectiveBcastRecv"),
    _receiver("CollectiveBcastRecvV2"),
    Record(
        "TPUReplicatedInput",
        Bad(lambda tf, x: raw(tf, "TPUReplicatedInput", inputs=[x, x]), rand(2), traced=False),
    ),
    Record(
        "TPUReplicatedOutput",
        Bad(
            lambda tf, x: raw(tf, "TPUReplicatedOutput", input=x, num_replicas=2),
            rand(2),
            traced=False,
        ),
    ),
]
