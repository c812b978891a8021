# Written by `make public-api`.
from keenflow.ops.candidates import all_candidate_sampler as all_candidate_sampler
from keenflow.ops.candidates import log_uniform_candidate_sampler as log_uniform_candidate_sampler
from keenflow.ops.candidates import uniform_candidate_sampler as uniform_candidate_sampler
from keenflow.ops.random_ops import normal as normal
from keenflow.ops.random_ops import truncated_normal as truncated_normal
from keenflow.ops.random_ops import uniform as uniform
from keenflow.ops.random_streams import set_seed as set_seed
from keenflow.ops.sampling.choices import categorical as categorical
from keenflow.ops.sampling.choices import shuffle as shuffle
from keenflow.ops.sampling.choices import stateless_categorical as stateless_categorical
from keenflow.ops.sampling.distributions import gamma as gamma
from keenflow.ops.sampling.distributions import poisson as poisson
from keenflow.ops.sampling.distributions import stateless_binomial as stateless_binomial
from keenflow.ops.sampling.distributions import stateless_gamma as stateless_gamma
from keenflow.ops.sampling.distributions import stateless_poisson as stateless_poisson
from keenflow.ops.sampling.keys import Algorithm as Algorithm
from keenflow.ops.sampling.stateless import fold_in as fold_in
from keenflow.ops.sampling.stateless import split as split
from keenflow.ops.sampling.stateless import stateless_normal as stateless_normal
from keenflow.ops.sampling.stateless import stateless_truncated_normal as stateless_truncated_normal
from keenflow.ops.sampling.stateless import stateless_uniform as stateless_uniform
from keenflow.ops.sampling.truncated import (
    stateless_parameterized_truncated_normal as stateless_parameterized_truncated_normal,
)
from keenflow.ops.sampling.unigrams import (
    fixed_unigram_candidate_sampler as fixed_unigram_candidate_sampler,
)
from keenflow.random import experimental as experimental
from keenflow.stateful.random_generator import Generator as Generator
from keenflow.stateful.random_generator import create_rng_state as create_rng_state
from keenflow.stateful.random_generator import get_global_generator as get_global_generator
from keenflow.stateful.random_generator import set_global_generator as set_global_generator
