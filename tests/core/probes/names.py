"""Names: of variables in scopes, and of the functions and error classes themselves."""

import pickle

from tests.probing import attempt


def name_scopes(tf):
    names = []
    with tf.name_scope("a") as outer:
        for name in ("b", "", "c/", outer):
            with tf.name_scope(name) as inner:
                names += [inner, tf.Variable(1, name="w").name]
        names.append(tf.Variable(1).name)
    return names, tf.Variable(1).name, attempt(tf.name_scope, None)


def functions_have_their_names(tf):
    functions = [tf.tanh, tf.add, tf.reduce_sum, tf.matmul, tf.math.log, tf.nn.relu]
    return [(f.__name__, bool(f.__doc__), pickle.loads(pickle.dumps(f)) is f) for f in functions]


def errors_keep_their_codes_and_payloads(tf):
    made = [
        tf.errors.OpError(None, None, "text", tf.errors.ABORTED),
        tf.errors.NotFoundError(None, None, "text"),
        tf.errors.NotFoundError(None, None, "text", {b"key": b"value"}),
    ]
    return [(str(e), e.error_code, e.experimental_payloads) for e in made]
