"""Spoilt calls of every op: python -m tests.soak.op_faults CALLS [OP...]"""

import functools
import sys

import keenflow.jit.executable  # noqa: F401 (once, and not in each child)
from tests.ops.test_records import RECORDS
from tests.soak import faulty_calls, isolation

_COMPILED_ONE_IN = 25
# Their samples need a graph or a second thread, so they give no eager call to spoil.
_NEVER_EAGER = {"CollectiveBcastRecv", "CollectiveBcastRecvV2", "CudnnRNN"}
_NEVER_EAGER |= {"TPUReplicatedInput", "TPUReplicatedOutput"}


def trials(record, count):
    for way, call in faulty_calls.calls_for(record, count, _COMPILED_ONE_IN):
        yield call, functools.partial(faulty_calls.fault_of, way)


def main(total, *names):
    wanted = set(names) or {record.op for _, record in RECORDS} - _NEVER_EAGER
    records = [record for _, record in RECORDS if record.op in wanted]
    count = -(-int(total) // len(records))
    failing = isolation.report({x.op: functools.partial(trials, x, count) for x in records})
    print(f"{count * len(records):,} calls of {len(records)} ops; {failing} ops have faults")
    return bool(failing)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
