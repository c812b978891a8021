from tests.ops.samples import Bad, Record, rand


def _rnn(tf, x, h, params):
    return tf.raw_ops.CudnnRNN(input=x, input_h=h, input_c=h, params=params)


RECORDS = [Record("CudnnRNN", Bad(_rnn, rand(5, 3, 2), rand(1, 3, 4), rand(128), traced=False))]
