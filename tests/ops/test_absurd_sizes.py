"""A result that no memory could hold is refused before any of it is made."""

import pytest

import keenflow as tf

N = 2**20
X, COLUMN, IMAGE = tf.ones([2, 2]), tf.ones([N, 1]), tf.ones([1, 2, 2, 1])
MAKERS = {
    "zeros": lambda: tf.zeros([N, N]),
    "fill": lambda: tf.fill([N, N], "a"),
    "constant": lambda: tf.constant(1.0, shape=[N, N]),
    "range": lambda: tf.range(N * N, dtype=tf.int64),
    "linspace": lambda: tf.linspace(0.0, 1.0, tf.constant(N * N)),
    "eye": lambda: tf.eye(N),
    "random": lambda: tf.random.normal([N, N]),
    "stateless": lambda: tf.random.stateless_uniform([N, N], [1, 2]),
    "broadcast_to": lambda: tf.broadcast_to(1.0, [N, N]),
    "broadcasting": lambda: COLUMN + tf.transpose(COLUMN),
    "matmul": lambda: tf.matmul(COLUMN, COLUMN, transpose_b=True),
    "einsum": lambda: tf.einsum("ai,bi->ab", COLUMN, COLUMN),
    "tile": lambda: tf.tile(X, [N, N]),
    "repeat": lambda: tf.repeat(COLUMN, N, 1),
    "pad": lambda: tf.pad(X, [[N, N], [N, N]]),
    "one_hot": lambda: tf.one_hot(tf.range(N), N),
    "diag": lambda: tf.linalg.diag(COLUMN[:, 0]),
    "gather": lambda: tf.gather(COLUMN[None], tf.zeros([N], tf.int32)),
    "scatter_nd": lambda: tf.scatter_nd([[0, 0]], [1.0], [N, N]),
    "segments": lambda: tf.math.unsorted_segment_sum(COLUMN[None], [0], N),
    "sequence_mask": lambda: tf.sequence_mask(tf.range(N), N),
    "resize": lambda: tf.image.resize(IMAGE, [N, N]),
    "to_dense": lambda: tf.sparse.to_dense(tf.SparseTensor([[0, 0]], [1.0], [N, N])),
    "ragged": lambda: tf.ragged.constant([[1.0], []]).to_tensor(shape=[N, N]),
}


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", MAKERS)
def test_it_is_refused(name, compiled):
    make = tf.function(MAKERS[name], jit_compile=True) if compiled else MAKERS[name]
    with pytest.raises(tf.errors.ResourceExhaustedError):
        make()
