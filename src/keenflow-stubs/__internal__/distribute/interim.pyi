# Written by `make public-api`.
from keenflow.distribute.merging import maybe_merge_call as maybe_merge_call
