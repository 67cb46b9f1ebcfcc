"""An install tree, away from the checkout: its program, its CMake package, and the examples that build against them."""

import shutil
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, needs_sim, script, shell

import ulpgate


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    shell("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def build(example, prefix):
    shutil.copytree(ROOT / "examples" / example, example)
    shell("cmake", "-S", example, "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    shell("cmake", "--build", "out")


def test_plug_ins_build_against_the_header_and_pass_the_gate(prefix):
    build("plugins", prefix)
    assert "0 failed" in shell(prefix / "bin/ulpgate", "gate", "--cases=50", "--kernel=out/libc_shuffle.so")
    if Path("out/libcuda_shuffle.so").exists():
        assert b"cuda_shuffle" in Path("out/libcuda_shuffle.so").read_bytes()


@needs_sim
def test_the_hip_plug_in_builds_by_the_documented_line(prefix):
    if not shutil.which("clang++-22"):
        pytest.skip("the line is Debian's")
    flags = "-std=c++20 -O3 -g -shared -fPIC -x hip --offload-arch=gfx950 --rocm-path=/usr -nogpulib"
    flags += " -D__AMDGCN_WAVEFRONT_SIZE=64 -include ulpgate/hip_device_library.h"
    shell(
        "clang++-22",
        *flags.split(),
        "-I",
        prefix / "include",
        ROOT / "examples/plugins/hip_unshuffle.hip",
        "-lamdhip64",
        "-o",
        "hip.so",
    )
    assert "30 passed" in shell(prefix / "bin/ulpgate", "fuzz", "--device=sim", "--cases=30", "--kernel=hip.so")


def test_each_library_target_links_and_runs(prefix):
    build("library", prefix)
    assert shell("out/use_formats") == "scale 127: 4 -1.5 0\n"
    assert shell("out/use_reference") == "c = 96, within 0\n"
    if (prefix / "lib/libulpgate_kernels_gfx950.a").exists():
        assert shell(prefix / "bin/ulpgate", "sim", "--", "out/use_gfx950") == "byte 48 is from row 3\n"


def test_a_plug_in_of_another_interface_version_is_named(prefix):
    source = (ROOT / "examples/plugins/c_shuffle.c").read_text().replace("= ULPGATE_INTERFACE_VERSION", "= 99")
    shell("cc", "-shared", "-fPIC", "-I", prefix / "include", script(source, "newer.c"), "-o", "newer.so")
    with pytest.raises(
        ulpgate.InputError, match=r"newer\.so: kernel 0 has interface version 99, and this ulpgate has 1"
    ):
        ulpgate.verify("newer.so")
