# Written by `make public-api`.
from keenflow.core.dtypes import QUANTIZED as _QUANTIZED_DTYPES
from keenflow.core.dtypes import DType as DType
from keenflow.core.dtypes import as_dtype as as_dtype
from keenflow.core.dtypes import bfloat16 as bfloat16
from keenflow.core.dtypes import bool as bool
from keenflow.core.dtypes import complex64 as complex64
from keenflow.core.dtypes import complex128 as complex128
from keenflow.core.dtypes import float16 as _half
from keenflow.core.dtypes import float16 as float16
from keenflow.core.dtypes import float32 as float32
from keenflow.core.dtypes import float64 as _double
from keenflow.core.dtypes import float64 as float64
from keenflow.core.dtypes import int8 as int8
from keenflow.core.dtypes import int16 as int16
from keenflow.core.dtypes import int32 as int32
from keenflow.core.dtypes import int64 as int64
from keenflow.core.dtypes import qint8 as qint8
from keenflow.core.dtypes import qint16 as qint16
from keenflow.core.dtypes import qint32 as qint32
from keenflow.core.dtypes import quint8 as quint8
from keenflow.core.dtypes import quint16 as quint16
from keenflow.core.dtypes import resource as resource
from keenflow.core.dtypes import string as string
from keenflow.core.dtypes import uint8 as uint8
from keenflow.core.dtypes import uint16 as uint16
from keenflow.core.dtypes import uint32 as uint32
from keenflow.core.dtypes import uint64 as uint64
from keenflow.core.dtypes import variant as variant
from keenflow.ops.cast import cast as cast
from keenflow.ops.complex_numbers import complex as complex
from keenflow.ops.rounding import saturate_cast as saturate_cast

QUANTIZED_DTYPES = _QUANTIZED_DTYPES
double = _double
half = _half
