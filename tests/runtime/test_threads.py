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
