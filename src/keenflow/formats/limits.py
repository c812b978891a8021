"""How much a file may ask for, where a few bytes could state any amount of work or memory."""

# Protobuf's own limits on a binary message. Text is held to them too, once it is parsed.
MOST_MESSAGE_BYTES = 2**31 - 1
MOST_MESSAGE_DEPTH = 100

# How much larger than its file a checkpoint's index may get by compression and shared prefixes.
MOST_INDEX_GROWTH = 2**28
# Of one source: the repeats of a last element that TensorProtos leave out, and stored values that
# several variables take.
MOST_REPEATED_BYTES = 2**30

# One record where the size of the file does not bound it, as after compression.
MOST_RECORD_BYTES = 2**30
# One line of text, or the lines of one CSV record.
MOST_LINE_BYTES = 2**28

# Calls are inlined, so a few functions that each call the next twice could fill the memory.
MOST_NODES = 1_000_000
# One node's inputs or one list of its outputs, and those of all nodes together.
MOST_IN_LIST = 100_000
MOST_TENSORS = 4_000_000
# Loops of version 1 within each other. Python's stack usually ends first.
MOST_FRAMES = 1000
# Resources whose making needs another's. Each level takes some of that stack.
MOST_RESOURCE_NESTING = 16
# A loop's body is read again until its shapes settle, and so is each loop within it.
MOST_READINGS = 1000
# The outputs of `Switch` nodes that one node depends on, without a `Merge` between.
MOST_CONDITIONS = 1000

# Of all a model's lists: the untracked items, which are not saved and come back as None.
MOST_LIST_GAPS = 1_000_000
# A named tuple's class is compiled.
MOST_TUPLE_FIELDS = 10_000
