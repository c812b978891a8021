# Written by `make public-api`.
from keenflow.autograph import experimental as experimental
from keenflow.function.autograph.callables import set_verbosity as set_verbosity
from keenflow.function.autograph.callables import to_code as to_code
from keenflow.function.autograph.callables import to_graph as to_graph
from keenflow.function.autograph.callables import trace as trace
