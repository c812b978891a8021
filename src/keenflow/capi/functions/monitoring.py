"""Counters, gauges and samplers."""

from typing import Any

from keenflow.capi import native
from keenflow.capi.exports import Header
from keenflow.runtime import monitoring

export = Header("tensorflow/c/eager/c_api_experimental.h", __name__)

_PREFIX = "TFE_Monitoring"


def _declare_metric(kind: Any, label_count: int) -> None:
    name = f"{kind.__name__}{label_count}"
    type = f"{_PREFIX}{name}"
    labels = "".join(f", const char* label{n + 1}" for n in range(label_count))
    buckets = f"{_PREFIX}Buckets* buckets, " * (kind is monitoring.Sampler)
    export(f"""{type}* {_PREFIX}New{name}(const char* name, {buckets}TF_Status* status,
        const char* description{labels})""")(kind)
    export.deleter(f"{_PREFIX}Delete{name}", type)
    cell = f"{_PREFIX}{kind.__name__}Cell"
    export(f"borrowed {cell}* {_PREFIX}GetCell{name}({type}* metric{labels})")(kind.get_cell)


def _declare(kind: Any, change: str, method: Any, type: str) -> None:
    for label_count in range(kind._most_labels + 1):
        _declare_metric(kind, label_count)
    cell = f"{_PREFIX}{kind.__name__}Cell"
    export(f"void {cell}{change}({cell}* cell, {type} value)")(method)
    if type in ("int64_t", "bool"):
        export(f"{type} {cell}Value({cell}* cell)")(lambda cell: cell.value())
    else:
        export(f"void {cell}Value({cell}* cell, TF_Buffer* buffer)")(_write_value)


def _write_value(cell: Any, buffer: native.Buffer) -> None:
    value = cell.value()
    buffer.fill(native.encoded(value) if isinstance(value, str) else value.SerializeToString())


_declare(monitoring.Counter, "IncrementBy", monitoring.CounterCell.increase_by, "int64_t")
_declare(monitoring.IntGauge, "Set", monitoring.IntGaugeCell.set, "int64_t")
_declare(monitoring.StringGauge, "Set", monitoring.StringGaugeCell.set, "const char*")
_declare(monitoring.BoolGauge, "Set", lambda cell, value: cell.set(bool(value)), "bool")
_declare(monitoring.Sampler, "Add", monitoring.SamplerCell.add, "double")

export(f"""{_PREFIX}Buckets* {_PREFIX}NewExponentialBuckets(double scale, double growth_factor,
    int bucket_count)""")(monitoring.exponential_buckets)
export.deleter(f"{_PREFIX}DeleteBuckets", f"{_PREFIX}Buckets")
