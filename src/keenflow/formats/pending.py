"""The files of a SavedModel whose variables are committed, but which lack their own names so far.

Such a name ends in a digest of the variables that it goes with. So the file counts from the moment
that those take their place, and no longer than they keep it.
"""

import glob
import os
from contextlib import suppress

from keenflow.core import errors
from keenflow.formats.bundle.reader import DIGEST_LENGTH, read_digest
from keenflow.formats.model_names import BINARY_NAME, VARIABLES_PREFIX

MARK = ".pending-"
PATTERN = MARK + "[0-9a-f]" * DIGEST_LENGTH


def suffix_in(folder: str) -> str:
    """That of the pending files that count. It is empty unless a save has not ended."""
    if graphs := glob.glob(BINARY_NAME + PATTERN, root_dir=folder):
        with suppress(errors.OpError):
            suffix = MARK + read_digest(os.path.join(folder, VARIABLES_PREFIX))
            return suffix if BINARY_NAME + suffix in graphs else ""
    return ""


def current(path: str, suffix: str) -> str:
    return path + suffix if suffix and os.path.isfile(path + suffix) else path
