from tests.ops.samples import (
    EDGES,
    FLOATS,
    INDICES,
    INEXACT,
    SIGNED,
    Bad,
    Differs,
    Record,
    Sample,
    binary,
    rand,
    raw,
    unary,
)

FAR = [-80, -20, -1e-6, 1e-6, 20, 80]


def fused(op):
    def function(tf, y, dy):
        return raw(tf, op, y=y, dy=dy)

    early = Differs("Shapes that cannot agree are refused while tracing.", traced="ValueError")
    return Record(
        op,
        Sample(function, rand(2, 3, low=0.5), rand(2, 3), dtypes=INEXACT),
        Sample(function, rand(low=0.5), rand(), dtypes=("float32", "bfloat16")),
        Sample(function, rand(0, 2), rand(0, 2)),
        Sample(function, EDGES, [2] * len(EDGES), order=0),
        Bad(function, rand(3), rand(1), differs=early),
    )


def with_far_values(op, function, *more, **options):
    far = Sample(function, FAR, dtypes=FLOATS[:2], order=0)
    return unary(op, function, INEXACT, far, *more, **options)


RECORDS = [
    unary(
        "Reciprocal",
        lambda tf, x: tf.math.reciprocal(x),
        INEXACT,
        Bad(
            lambda tf, x: tf.math.reciprocal(x),
            [1, 2],
            dtypes="int32",
            differs=Differs(
                "A dtype with no kernel is refused like any other.",
                eager="InvalidArgumentError",
                traced="TypeError",
            ),
        ),
        low=0.5,
    ),
    unary(
        "Sqrt",
        lambda tf, x: tf.sqrt(x),
        INEXACT,
        Sample(lambda tf, x: tf.sqrt(x), [0.0, 4.0], order=1),
        Bad(lambda tf, x: tf.sqrt(x), rand(2), dtypes="int32"),
        low=0.5,
    ),
    unary("Rsqrt", lambda tf, x: tf.math.rsqrt(x), INEXACT, low=0.5),
    with_far_values("Exp", lambda tf, x: tf.exp(x)),
    with_far_values("Expm1", lambda tf, x: tf.math.expm1(x)),
    with_far_values("Log", lambda tf, x: tf.math.log(x), low=0.5),
    with_far_values("Log1p", lambda tf, x: tf.math.log1p(x), low=-0.5),
    with_far_values("Sin", lambda tf, x: tf.sin(x)),
    with_far_values("Cos", lambda tf, x: tf.cos(x)),
    with_far_values("Tanh", lambda tf, x: tf.tanh(x), low=-1, high=1),
    with_far_values("Sigmoid", lambda tf, x: tf.sigmoid(x)),
    binary(
        "Pow",
        lambda tf, x, y: x**y,
        INEXACT,
        Sample(lambda tf, x, y: tf.pow(x, y), rand(2, 3), rand(3, low=0, high=4), dtypes=SIGNED),
        Sample(lambda tf, x, y: x**y, [3, -3, 0, 2], [50, 51, 0, 64], dtypes=INDICES),
        Sample(lambda tf, x: [x**2, x**3, 2**x], [-1.5, 0.0, 2.0], order=1),
        Sample(lambda tf, x, y: x**y, [-2.0, 0.0, 2.0], [3.0, 2.0, 0.0]),
        Sample(
            lambda tf, x: [x**0.5, x ** [0.5], x ** [[0.5], [0.5]], x[0] ** 0.5, x[1] ** 0.5],
            [float("-inf"), -0.0, 0.0, 4.0, float("nan")],
            dtypes=FLOATS,
            order=0,
            exact=True,
        ),
        Sample(lambda tf, x: x**0.5, [4.0, 0.0, -1.0, float("inf")], order=0),
        Bad(lambda tf, x, y: x**y, [2, 1], [1, -1], dtypes=INDICES),
        Bad(lambda tf, x: x**x, rand(2), dtypes="uint8"),
        low=0.5,
    ),
    fused("TanhGrad"),
    fused("SigmoidGrad"),
    fused("ReciprocalGrad"),
    fused("SqrtGrad"),
    fused("RsqrtGrad"),
]
