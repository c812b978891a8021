# Written by `make public-api`.
from keenflow.runtime.summaries.graphs import graph as graph
from keenflow.runtime.summaries.graphs import trace_export as trace_export
from keenflow.runtime.summaries.graphs import trace_off as trace_off
from keenflow.runtime.summaries.graphs import trace_on as trace_on
from keenflow.runtime.summaries.kinds import audio as audio
from keenflow.runtime.summaries.kinds import histogram as histogram
from keenflow.runtime.summaries.kinds import image as image
from keenflow.runtime.summaries.kinds import scalar as scalar
from keenflow.runtime.summaries.kinds import text as text
from keenflow.runtime.summaries.writers import SummaryWriter as SummaryWriter
from keenflow.runtime.summaries.writers import create_file_writer as create_file_writer
from keenflow.runtime.summaries.writers import create_noop_writer as create_noop_writer
from keenflow.runtime.summaries.writers import flush as flush
from keenflow.runtime.summaries.writers import record_if as record_if
from keenflow.runtime.summaries.writing import should_record_summaries as should_record_summaries
from keenflow.runtime.summaries.writing import write as write
from keenflow.summary import experimental as experimental
