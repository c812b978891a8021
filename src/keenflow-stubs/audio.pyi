# Written by `make public-api`.
from keenflow.ops.signal.wav import decode_wav as decode_wav
from keenflow.ops.signal.wav import encode_wav as encode_wav
