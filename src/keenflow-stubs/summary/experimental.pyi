# Written by `make public-api`.
from keenflow.runtime.summaries.writers import get_step as get_step
from keenflow.runtime.summaries.writers import set_step as set_step
from keenflow.runtime.summaries.writing import summary_scope as summary_scope
from keenflow.runtime.summaries.writing import write_raw_pb as write_raw_pb
