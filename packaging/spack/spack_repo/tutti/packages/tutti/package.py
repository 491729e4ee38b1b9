# SPDX-License-Identifier: BSD-3-Clause
"""Tutti for Spack 1.0 and later."""

from pathlib import Path

from spack.package import (
    Executable,
    LibraryList,
    conflicts,
    depends_on,
    find_libraries,
    license,
    requires,
    variant,
    version,
)
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage
from spack_repo.builtin.build_systems.cuda import CudaPackage


class Tutti(AutotoolsPackage, CudaPackage):
    """A drop-in replacement for NCCL, over GPU peer access, shared memory, RDMA verbs and TCP."""

    # The clone that holds this file.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("BSD-3-Clause")

    version("main", branch="main")

    variant(
        "cuda",
        default=True,
        description="GPU ranks; cuda_arch=none builds for every GPU",
    )
    variant("verbs", default=True, description="InfiniBand and RoCE")
    variant(
        "systemd", default=False, description="The journal, and the monitor's service"
    )

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("autoconf", type="build")
    depends_on("automake", type="build")
    depends_on("libtool", type="build")
    depends_on("m4", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("hwloc@2.1:2")
    depends_on("jansson@2.11:")
    depends_on("libsodium")
    depends_on("cuda@12:", when="+cuda")
    depends_on("rdma-core@34:", when="+verbs")
    depends_on("systemd", when="+systemd")

    # Spack gives nvcc the package's own compiler, and rules out one that the toolkit refuses.
    requires("%gcc@16:", when="~cuda", msg="Tutti needs GCC 16")
    requires("%gcc@14:", when="+cuda", msg="Tutti needs a GCC that knows C23")

    for arch in CudaPackage.cuda_arch_values:
        if int(arch.rstrip("af")) < 70:
            conflicts(
                f"cuda_arch={arch}", when="+cuda", msg="Tutti needs sm_70 or later"
            )

    def configure_args(self) -> list[str]:
        args = ["--with-hwloc", "--with-jansson", "--enable-nccl-static"]
        args += self.with_or_without("verbs")
        if self.spec.satisfies("~systemd"):
            args += ["--without-systemdsystemunitdir", "--without-journalcatalogdir"]
        if self.spec.satisfies("~cuda"):
            return [*args, "--without-cuda"]
        args += [f"--with-cuda={self.spec['cuda'].prefix}", "--disable-gcc-check"]
        if not self.spec.satisfies("cuda_arch=none"):
            arches = self.spec.variants["cuda_arch"].value
            args.append("--with-gencode=" + ",".join(f"{arch}+PTX" for arch in arches))
        return args

    def check(self) -> None:
        Executable("make")("check-smoke")

    @property
    def libs(self) -> LibraryList:
        return find_libraries("libnccl", root=self.prefix, recursive=True)
