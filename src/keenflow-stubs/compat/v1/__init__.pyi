# Written by `make public-api`.
import typing

from keenflow.api.compat.v1._changed import assign as assign
from keenflow.api.compat.v1._changed import assign_add as assign_add
from keenflow.api.compat.v1._changed import assign_sub as assign_sub
from keenflow.api.compat.v1._changed import gather as gather
from keenflow.api.compat.v1._changed import gradients as gradients
from keenflow.api.compat.v1._changed import random_normal_initializer as random_normal_initializer
from keenflow.api.compat.v1._changed import random_uniform_initializer as random_uniform_initializer
from keenflow.api.compat.v1._changed import sparse_concat as sparse_concat
from keenflow.api.compat.v1._changed import where as where
from keenflow.compat.v1 import math as math
from keenflow.compat.v1 import nn as nn
from keenflow.compat.v1 import saved_model as saved_model
from keenflow.formats.events import Event as Event
from keenflow.formats.events import Summary as Summary
from keenflow.formats.events import SummaryMetadata as SummaryMetadata
from keenflow.formats.messages import AttrValue as AttrValue
from keenflow.formats.messages import ConfigProto as ConfigProto
from keenflow.formats.messages import GPUOptions as GPUOptions
from keenflow.formats.messages import GraphDef as GraphDef
from keenflow.formats.messages import NodeDef as NodeDef
from keenflow.saving.graphs.graph import disable_eager_execution as disable_eager_execution
from keenflow.saving.graphs.graph import get_default_graph as get_default_graph
from keenflow.saving.graphs.graph import (
    global_variables_initializer as global_variables_initializer,
)
from keenflow.saving.graphs.graph import placeholder as placeholder
from keenflow.saving.graphs.graph import placeholder_with_default as placeholder_with_default
from keenflow.saving.graphs.graph import reset_default_graph as reset_default_graph
from keenflow.saving.graphs.graph import sparse_placeholder as sparse_placeholder
from keenflow.saving.graphs.pruning import wrap_function as wrap_function
from keenflow.saving.graphs.sessions import Session as Session
from keenflow.saving.graphs.sessions import get_default_session as get_default_session

def __getattr__(name: str) -> typing.Any: ...
