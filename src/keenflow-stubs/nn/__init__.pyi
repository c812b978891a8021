# Written by `make public-api`.
from keenflow.distribute.losses import compute_average_loss as compute_average_loss
from keenflow.distribute.losses import scale_regularization_loss as scale_regularization_loss
from keenflow.nn import experimental as experimental
from keenflow.ops.activations import elu as elu
from keenflow.ops.activations import leaky_relu as leaky_relu
from keenflow.ops.activations import relu as relu
from keenflow.ops.activations import relu6 as relu6
from keenflow.ops.activations import selu as selu
from keenflow.ops.activations import softplus as softplus
from keenflow.ops.activations import softsign as softsign
from keenflow.ops.approximate import approx_max_k as approx_max_k
from keenflow.ops.approximate import approx_min_k as approx_min_k
from keenflow.ops.blocks import depth_to_space as depth_to_space
from keenflow.ops.blocks import space_to_batch as space_to_batch
from keenflow.ops.blocks import space_to_depth as space_to_depth
from keenflow.ops.counting import zero_fraction as zero_fraction
from keenflow.ops.cross_entropy import (
    sigmoid_cross_entropy_with_logits as sigmoid_cross_entropy_with_logits,
)
from keenflow.ops.cross_entropy import (
    softmax_cross_entropy_with_logits as softmax_cross_entropy_with_logits,
)
from keenflow.ops.cross_entropy import (
    sparse_softmax_cross_entropy_with_logits as sparse_softmax_cross_entropy_with_logits,
)
from keenflow.ops.ctc import ctc_loss as ctc_loss
from keenflow.ops.dropout import dropout as dropout
from keenflow.ops.embeddings import embedding_lookup as embedding_lookup
from keenflow.ops.gated import crelu as crelu
from keenflow.ops.gated import gelu as gelu
from keenflow.ops.gated import silu as _swish
from keenflow.ops.gated import silu as silu
from keenflow.ops.local_response import local_response_normalization as _lrn
from keenflow.ops.local_response import local_response_normalization as local_response_normalization
from keenflow.ops.losses import in_top_k as in_top_k
from keenflow.ops.losses import log_poisson_loss as log_poisson_loss
from keenflow.ops.losses import (
    weighted_cross_entropy_with_logits as weighted_cross_entropy_with_logits,
)
from keenflow.ops.moments import (
    batch_norm_with_global_normalization as batch_norm_with_global_normalization,
)
from keenflow.ops.moments import batch_normalization as batch_normalization
from keenflow.ops.moments import l2_normalize as l2_normalize
from keenflow.ops.moments import moments as moments
from keenflow.ops.moments import normalize_moments as normalize_moments
from keenflow.ops.moments import sufficient_statistics as sufficient_statistics
from keenflow.ops.moments import weighted_moments as weighted_moments
from keenflow.ops.nn import bias_add as bias_add
from keenflow.ops.nn import l2_loss as l2_loss
from keenflow.ops.sampled_losses import nce_loss as nce_loss
from keenflow.ops.sampled_losses import sampled_softmax_loss as sampled_softmax_loss
from keenflow.ops.softmax import log_softmax as log_softmax
from keenflow.ops.softmax import softmax as softmax
from keenflow.ops.sorting import top_k as top_k
from keenflow.ops.sparse.nn import ctc_beam_search_decoder as ctc_beam_search_decoder
from keenflow.ops.sparse.nn import ctc_greedy_decoder as ctc_greedy_decoder
from keenflow.ops.sparse.nn import embedding_lookup_sparse as embedding_lookup_sparse
from keenflow.ops.sparse.nn import safe_embedding_lookup_sparse as safe_embedding_lookup_sparse
from keenflow.ops.transcendental import sigmoid as sigmoid
from keenflow.ops.transcendental import tanh as tanh
from keenflow.ops.windows.atrous import with_space_to_batch as with_space_to_batch
from keenflow.ops.windows.conv import atrous_conv2d as atrous_conv2d
from keenflow.ops.windows.conv import atrous_conv2d_transpose as atrous_conv2d_transpose
from keenflow.ops.windows.conv import conv1d as conv1d
from keenflow.ops.windows.conv import conv1d_transpose as conv1d_transpose
from keenflow.ops.windows.conv import conv2d as conv2d
from keenflow.ops.windows.conv import conv2d_transpose as conv2d_transpose
from keenflow.ops.windows.conv import conv3d as conv3d
from keenflow.ops.windows.conv import conv3d_transpose as conv3d_transpose
from keenflow.ops.windows.conv import conv_transpose as conv_transpose
from keenflow.ops.windows.conv import convolution as convolution
from keenflow.ops.windows.conv import depthwise_conv2d as depthwise_conv2d
from keenflow.ops.windows.conv import (
    depthwise_conv2d_backprop_filter as depthwise_conv2d_backprop_filter,
)
from keenflow.ops.windows.conv import (
    depthwise_conv2d_backprop_input as depthwise_conv2d_backprop_input,
)
from keenflow.ops.windows.conv import separable_conv2d as separable_conv2d
from keenflow.ops.windows.morphology import dilation2d as dilation2d
from keenflow.ops.windows.morphology import erosion2d as erosion2d
from keenflow.ops.windows.pool import avg_pool as avg_pool
from keenflow.ops.windows.pool import avg_pool1d as avg_pool1d
from keenflow.ops.windows.pool import avg_pool2d as avg_pool2d
from keenflow.ops.windows.pool import avg_pool3d as avg_pool3d
from keenflow.ops.windows.pool import max_pool as max_pool
from keenflow.ops.windows.pool import max_pool1d as max_pool1d
from keenflow.ops.windows.pool import max_pool2d as max_pool2d
from keenflow.ops.windows.pool import max_pool3d as max_pool3d
from keenflow.ops.windows.pool import max_pool_with_argmax as max_pool_with_argmax
from keenflow.ops.windows.pool import pool as pool

lrn = _lrn
swish = _swish
