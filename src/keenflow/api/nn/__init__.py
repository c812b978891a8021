"""`tf.nn`."""

from keenflow.ops.activations import elu, leaky_relu, relu, relu6, softplus
from keenflow.ops.cross_entropy import (
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from keenflow.ops.dropout import dropout
from keenflow.ops.nn import bias_add, l2_loss
from keenflow.ops.softmax import log_softmax, softmax
from keenflow.ops.transcendental import sigmoid, tanh

__all__ = [
    "bias_add",
    "dropout",
    "elu",
    "l2_loss",
    "leaky_relu",
    "log_softmax",
    "relu",
    "relu6",
    "sigmoid",
    "sigmoid_cross_entropy_with_logits",
    "softmax",
    "softmax_cross_entropy_with_logits",
    "softplus",
    "sparse_softmax_cross_entropy_with_logits",
    "tanh",
]
