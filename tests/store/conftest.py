import resource
from contextlib import ExitStack, closing, contextmanager

import pytest

from longwatch.store.database import Store, backend_at


@pytest.fixture
def store_at(home):
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(closing(Store(backend_at(url), home=home)))


@pytest.fixture
def disk_with_room():
    """Within the block, no file that this process writes can grow past that many bytes."""

    @contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited
