# Written by `make public-api`.
from keenflow.__internal__ import distribute as distribute
from keenflow.__internal__ import smart_cond as smart_cond
from keenflow.__internal__ import tf2 as tf2
from keenflow.__internal__ import tracking as tracking
from keenflow.__internal__ import types as types
from keenflow.core.nest import Composite as _CompositeTensor
from keenflow.core.tensor import EagerTensor as EagerTensor
from keenflow.graph.scratch import FuncGraph as FuncGraph

CompositeTensor = _CompositeTensor
