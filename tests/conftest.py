import os
import tempfile

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # The tests compile afresh, and leave the user's cache of machine code alone.
    folder = tempfile.TemporaryDirectory(prefix="keenflow-tests-")
    os.environ["KEENFLOW_CACHE_DIR"] = folder.name
    config.add_cleanup(folder.cleanup)
