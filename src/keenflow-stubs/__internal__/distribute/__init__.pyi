# Written by `make public-api`.
from keenflow.__internal__.distribute import interim as interim
from keenflow.distribute.merging import (
    strategy_supports_no_merge_call as strategy_supports_no_merge_call,
)
