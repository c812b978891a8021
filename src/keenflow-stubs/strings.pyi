# Written by `make public-api`.
from keenflow.ops.printing import string_format as _format
from keenflow.ops.strings.hashing import to_hash_bucket as to_hash_bucket
from keenflow.ops.strings.hashing import to_hash_bucket_fast as to_hash_bucket_fast
from keenflow.ops.strings.hashing import to_hash_bucket_strong as to_hash_bucket_strong
from keenflow.ops.strings.joining import join as join
from keenflow.ops.strings.joining import reduce_join as reduce_join
from keenflow.ops.strings.joining import unsorted_segment_join as unsorted_segment_join
from keenflow.ops.strings.ngrams import ngrams as ngrams
from keenflow.ops.strings.numerals import as_string as as_string
from keenflow.ops.strings.numerals import to_number as to_number
from keenflow.ops.strings.patterns import regex_full_match as regex_full_match
from keenflow.ops.strings.patterns import regex_replace as regex_replace
from keenflow.ops.strings.pieces import bytes_split as bytes_split
from keenflow.ops.strings.pieces import split as split
from keenflow.ops.strings.text import length as length
from keenflow.ops.strings.text import lower as lower
from keenflow.ops.strings.text import strip as strip
from keenflow.ops.strings.text import substr as substr
from keenflow.ops.strings.text import upper as upper
from keenflow.ops.strings.unicode import unicode_decode as unicode_decode
from keenflow.ops.strings.unicode import unicode_decode_with_offsets as unicode_decode_with_offsets
from keenflow.ops.strings.unicode import unicode_encode as unicode_encode
from keenflow.ops.strings.unicode import unicode_split as unicode_split
from keenflow.ops.strings.unicode import unicode_split_with_offsets as unicode_split_with_offsets

format = _format
