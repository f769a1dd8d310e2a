"""A small package with the real ``jit``: a loop, its callee in another file, and a plain file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import daskkernel

FILES = {
    "__init__.py": '__version__ = "1"',
    "native/__init__.py": "",
    "plain.py": "STEP = 100",
    "callee.py": """
from daskkernel.native.jit import inlined
from daskkernel.plain import STEP

@inlined
def inner(x):
    return x + 1 + STEP
""",
    "caller.py": """
from daskkernel import callee
from daskkernel.native.jit import compiled

@compiled
def outer(x):
    return 2 * callee.inner(x)
""",
}


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "daskkernel" / "native").mkdir(parents=True)
    for name in "jit.py", "code_cache.py":
        shutil.copy(Path(daskkernel.__file__).with_name("native") / name, folder)
    for name, text in FILES.items():
        (folder.parent / name).write_text(text)
    return folder.parent


def start(package, argument="1", **settings):
    script = (
        "from daskkernel.caller import outer;"
        f"print(outer({argument}), 'loaded' if outer.stats.cache_hits else 'compiled')"
    )
    return subprocess.Popen(
        [sys.executable, "-B", "-c", script],
        cwd=package.parent,
        env=os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")} | settings,
        stdout=subprocess.PIPE,
        text=True,
    )


def run(package, *arguments, **settings):
    return start(package, *arguments, **settings).communicate()[0].strip()


def test_a_loop_is_compiled_again_just_when_its_code_may_have_changed(package):
    assert run(package) == "204 compiled"
    for name, old, new, printed in (
        ("plain.py", "STEP", "OTHER = 0\nSTEP", "204 loaded"),
        ("callee.py", "x + 1", "x + 2", "206 compiled"),
        ("plain.py", "100", "200", "406 compiled"),
        ("__init__.py", "1", "2", "406 compiled"),
    ):
        (package / name).write_text((package / name).read_text().replace(old, new))
        assert run(package) == printed


def test_processes_do_not_mix_entries_up_and_a_bad_one_is_compiled_again(package):
    racing = start(package, "1"), start(package, "0.25")
    assert [one.communicate()[0].split()[0] for one in racing] == ["204", "202.5"]
    first, second = package.parent.glob("cache/*/*.loop")
    assert run(package, NUMBA_CPU_NAME="generic") == "204 compiled"
    assert run(package, "0.25") == "202.5 loaded"
    damaged = bytearray(second.read_bytes())
    first.write_bytes(damaged)
    damaged[len(damaged) // 2] ^= 1
    second.write_bytes(damaged)
    assert [run(package, x) for x in ("1", "0.25", "1")] == [
        "204 compiled",
        "202.5 compiled",
        "204 loaded",
    ]
