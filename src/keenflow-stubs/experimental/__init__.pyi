# Written by `make public-api`.
from keenflow.core.asynchrony import async_clear_error as async_clear_error
from keenflow.core.asynchrony import async_scope as async_scope
from keenflow.experimental import dlpack as dlpack
from keenflow.experimental import dtensor as dtensor
from keenflow.experimental import numpy as numpy
from keenflow.ops.optionals import Optional as Optional
from keenflow.ops.ragged.partition import RowPartition as RowPartition
