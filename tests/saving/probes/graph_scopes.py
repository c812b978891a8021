def a_graph_numbers_repeated_scopes(tf):
    def opened():
        with tf.name_scope("layer") as outer, tf.name_scope("inner") as inner:
            return outer, inner

    with tf.Graph().as_default():
        in_a_graph = [opened(), opened()]
    return in_a_graph, [opened(), opened()]


def consumers_are_listed_for_each_edge(tf):
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32)
        found = [x.consumers()]
        for make in (tf.sin, lambda x: x * x, tf.cos):
            make(x)
            found.append([op.type for op in x.consumers()])
    return found
