"""Records what the C programs print on TensorFlow: `python -m tests.capi.record [NAME...]`."""

import sys
import tempfile

from tests.capi import toolchain


def main(names=()):
    with tempfile.TemporaryDirectory() as folder:
        for source in toolchain.PROGRAMS:
            if not names or source.stem in names:
                output = toolchain.run(toolchain.compiled(source, folder))
                source.with_suffix(".out").write_text(output)


if __name__ == "__main__":
    main(sys.argv[1:])
