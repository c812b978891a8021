def a_graph_numbers_repeated_scopes(tf):
    def opened():
        with tf.name_scope("layer") as outer, tf.name_scope("inner") as inner:
            return outer, inner

    with tf.Graph().as_default():
        in_a_graph = [opened(), opened()]
    return in_a_graph, [opened(), opened()]
