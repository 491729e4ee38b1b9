# SPDX-License-Identifier: BSD-3-Clause
"""All of PyTorch's cases. Importing a module registers its own."""

import cases
import torch_collectives  # noqa: F401
import torch_groups  # noqa: F401
import torch_training  # noqa: F401

cases.main()
