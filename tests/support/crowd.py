"""Real processes that start on one store at the same moment."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

from longwatch.store.database import Store, backend_at
from tests.support.scratch import CHECKOUT


def crowd(size, url, times, operation, *arguments):
    """Have each of `size` processes write `operation` that many times, and give all the results."""
    # They are forks of a fresh process: a fork of the test's own would inherit its open connections.
    order = pickle.dumps((size, url, times, operation, arguments))
    parent = [sys.executable, "-m", "tests.support.crowd"]
    return pickle.loads(subprocess.check_output(parent, input=order, cwd=CHECKOUT))


if __name__ == "__main__":
    size, url, times, operation, arguments = pickle.load(sys.stdin.buffer)
    forks, backend = multiprocessing.get_context("fork"), backend_at(url)
    everyone = forks.Barrier(size)

    def repeat(_):
        with closing(Store(backend)) as store:
            everyone.wait(60)
            return [store.write(operation, *arguments) for _ in range(times)]

    with ProcessPoolExecutor(size, forks) as pool:
        pickle.dump(
            [result for results in pool.map(repeat, range(size)) for result in results], sys.stdout.buffer
        )
