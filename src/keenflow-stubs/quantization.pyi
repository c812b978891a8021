# Written by `make public-api`.
from keenflow.ops.fake_quant import fake_quant_with_min_max_args as fake_quant_with_min_max_args
from keenflow.ops.fake_quant import fake_quant_with_min_max_vars as fake_quant_with_min_max_vars
from keenflow.ops.fake_quant import (
    fake_quant_with_min_max_vars_per_channel as fake_quant_with_min_max_vars_per_channel,
)
