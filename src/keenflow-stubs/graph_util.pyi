# Written by `make public-api`.
from keenflow.saving.graphs.importing import import_graph_def as import_graph_def
