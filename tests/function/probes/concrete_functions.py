"""What a concrete function tells of itself."""


def _spec(spec):
    return (spec.shape, spec.dtype, spec.name) if hasattr(spec, "dtype") else spec


def structured_input_signature(tf):
    f = tf.function(lambda x, pair, scale=2, *, key: x * scale + key)
    pair = {"a": tf.TensorSpec([None], tf.int32, name="given"), "b": None}
    trace = f.get_concrete_function(tf.ones([2]), pair, key=tf.TensorSpec([]))
    return tf.nest.map_structure(_spec, trace.structured_input_signature)


def inputs_outputs_and_variables(tf):
    w, frozen = tf.Variable([1.0, 2.0]), tf.Variable(3.0, trainable=False)
    f = tf.function(lambda x: {"y": x * w * frozen + 1, "none": None, "n": tf.size(x)})
    trace = f.get_concrete_function(tf.TensorSpec([None, 2]))
    return (
        [(x.dtype, x.shape) for x in trace.inputs],
        [(x.name, x.dtype, x.shape) for x in trace.outputs],
        [x.dtype for x in trace.captured_inputs],
        list(trace.variables),
        list(trace.trainable_variables),
        trace.output_dtypes["n"],
        trace.output_shapes["y"],
    )


def printed_signature_names_the_types(tf):
    f = tf.function(lambda x, n: x * n)
    f(tf.ones([2]), 3)
    text = f.pretty_printed_concrete_signatures()
    return [part in text for part in ("Input Parameters:", "shape=(2,)", "Output Type:", "3")]


def specs_of_values(tf):
    specs = [tf.type_spec_from_value(x) for x in (tf.ones([2, 1]), 3, [1.5])]
    return [(*_spec(spec), isinstance(spec, tf.TypeSpec)) for spec in specs]


def an_object_has_no_spec(tf):
    return tf.type_spec_from_value(object())


def a_python_argument_that_is_left_out_is_the_traced_one(tf):
    f = tf.function(lambda x, training=False, *, scales=(1, 1): x * sum(scales) if training else x)
    trace = f.get_concrete_function(tf.TensorSpec([]), training=True, scales=(2, 3))
    return [trace(tf.constant(1.0)) for _ in range(4)], f(tf.constant(1.0))


def called_with_its_flat_inputs(tf):
    specs = {"b": tf.TensorSpec([], name="second"), "a": tf.TensorSpec([], name="first")}
    trace = tf.function(lambda pair: pair["a"] - pair["b"]).get_concrete_function(specs)
    five, one = tf.constant(5.0), tf.constant(1.0)
    return trace(five, one), trace(five, second=one), trace(second=five, first=one)


def a_flat_input_under_another_name(tf):
    specs = [tf.TensorSpec([], name="first"), tf.TensorSpec([], name="second")]
    return tf.function(tf.add_n).get_concrete_function(specs)(tf.ones([]), first=tf.ones([]))
