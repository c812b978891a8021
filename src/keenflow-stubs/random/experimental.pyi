# Written by `make public-api`.
from keenflow.ops.sampling.choices import stateless_shuffle as stateless_shuffle
from keenflow.ops.sampling.keys import Algorithm as Algorithm
from keenflow.ops.sampling.stateless import fold_in as _stateless_fold_in
from keenflow.ops.sampling.stateless import split as _stateless_split
from keenflow.stateful.random_generator import Generator as Generator
from keenflow.stateful.random_generator import create_rng_state as create_rng_state
from keenflow.stateful.random_generator import get_global_generator as get_global_generator
from keenflow.stateful.random_generator import set_global_generator as set_global_generator

stateless_fold_in = _stateless_fold_in
stateless_split = _stateless_split
