# SPDX-License-Identifier: BSD-3-Clause
"""Tutti under NCCL's name. In a repository that comes before Spack's own, it hides NVIDIA's."""

from spack.package import version
from spack_repo.tutti.packages.tutti.package import Tutti


class Nccl(Tutti):
    """NCCL's interface, provided by Tutti."""

    version("2.27.7-1", branch="main", preferred=True)
