"""Random numbers, initializers and images."""

EXPORTS: dict[str, str] = {
    "api._random_generator": """
        random.Generator random.create_rng_state random.get_global_generator
        random.set_global_generator random.experimental.Generator
        random.experimental.create_rng_state random.experimental.get_global_generator
        random.experimental.set_global_generator
    """,
    "ops.initializers": """
        constant_initializer ones_initializer random_normal_initializer random_uniform_initializer
        zeros_initializer
    """,
    "ops.sampling.choices": """
        random.categorical random.shuffle random.stateless_categorical
        random.experimental.stateless_shuffle
    """,
    "ops.sampling.distributions": """
        random.gamma random.poisson random.stateless_binomial random.stateless_gamma
        random.stateless_poisson
    """,
    "ops.sampling.keys": "random.Algorithm random.experimental.Algorithm",
    "ops.sampling.stateless": """
        random.fold_in random.split random.stateless_normal random.stateless_truncated_normal
        random.stateless_uniform random.experimental.stateless_fold_in=fold_in
        random.experimental.stateless_split=split nn.experimental.stateless_dropout
    """,
}
