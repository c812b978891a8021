from tests.probing import attempt


def _follow(tf, stage, warm_up):
    v, step = tf.Variable([1.0, 2.0], dtype=tf.float64, name="w"), tf.Variable(0)
    ema = tf.train.ExponentialMovingAverage(0.5, step if warm_up else None)

    def update():
        ema.apply([v])
        v.assign(v * 2)
        step.assign_add(4)

    before, update, seen = ema.average(v), stage(update), []
    for _ in range(4):
        update()
        seen.append(ema.average(v).read_value())
    return before, seen, ema.average(v).trainable


def eagerly_and_in_a_function(tf):
    stages = (lambda f: f, tf.function)
    return [_follow(tf, stage, warm_up) for stage in stages for warm_up in (False, True)]


def only_variables_of_floats(tf):
    ema = tf.train.ExponentialMovingAverage(0.9)
    return [attempt(ema.apply, [x]) for x in (tf.constant(1.0), tf.Variable(1))]
