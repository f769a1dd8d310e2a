import os
import subprocess
import sys

SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from daskkernel.native import threads

def blas_threads():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}

def inside():
    with threads.using(2):
        return blas_threads()

before = blas_threads()
print(inside(), ThreadPoolExecutor(1).submit(inside).result(), inside(), blas_threads() == before)
"""


def test_blas_is_serial_in_a_job_whichever_thread_starts_it():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    assert printed.split() == ["{1}", "{1}", "{1}", "True"]


PER_THREAD = """
import threading, sklearn
from threadpoolctl import ThreadpoolController
from daskkernel.native import threads

# OpenMP itself has the per-thread limit that a BLAS built on it inherits.
library = ThreadpoolController().select(user_api="openmp").lib_controllers[0]
threads._per_thread.append(library)
together = threading.Barrier(3)

def limit(_):
    together.wait()
    return library.get_num_threads()

with threads.using(3):
    print(*threads.parallel_map(limit, range(3)), library.get_num_threads())
print(library.get_num_threads())
"""


def test_a_limit_that_each_thread_has_for_itself_is_set_in_each():
    environment = os.environ | {"OMP_NUM_THREADS": "4"}
    printed = subprocess.check_output(
        [sys.executable, "-c", PER_THREAD], env=environment, text=True
    )
    assert printed.split() == ["1", "1", "1", "1", "4"]
