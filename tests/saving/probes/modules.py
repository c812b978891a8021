"""`tf.Module`."""

import collections

from tests.probing import attempt


def names(tf):
    kinds = ["MyModule", "HTTPServer2D", "Conv2DTranspose", "lower", "A_b", "_Private", "MLP"]
    found = [type(kind, (tf.Module,), {})().name for kind in kinds]
    return found, attempt(tf.Module, "not valid"), attempt(tf.Module, ""), tf.Module("Kept").name


def name_scopes(tf):
    class Layer(tf.Module):
        @tf.Module.with_name_scope
        def build(self):
            self.inner = tf.Module("inner")
            return tf.Variable(1.0, name="w")

    with tf.name_scope("outer"):
        layer = Layer()
    with tf.name_scope("elsewhere"):
        return layer.build().name, layer.name_scope.name, layer.inner.name_scope.name


def _tree(tf):
    root, left, right = (tf.Module(name) for name in ("root", "left", "right"))
    pair = collections.namedtuple("Pair", "y x")
    root.z, root.children = tf.Variable(0), [left, {"b": right, "a": tf.Variable(1.0)}]
    left.frozen, left.parent = tf.Variable(2.0, trainable=False), root
    right.pair, right.shared = pair(tf.Variable(3.0), tf.Variable(4.0)), left.frozen
    left.deep = tf.Module("deep")
    left.deep.w = tf.Variable(5.0)
    return root


def variables_and_submodules_come_in_order_and_once(tf):
    root = _tree(tf)
    found = root.variables, root.trainable_variables, root.non_trainable_variables
    return *found, [module.name for module in root.submodules]


def paths(tf):
    root = _tree(tf)
    del root.children[0].parent
    found = root._flatten(predicate=lambda x: isinstance(x, tf.Variable), with_path=True)
    return [(path, float(variable.numpy())) for path, variable in found]


def keys_that_cannot_be_sorted(tf):
    module = tf.Module()
    module.table = {1: tf.Variable(1.0), "a": 2}
    return module.variables
