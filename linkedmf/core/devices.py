"""From the `device` argument to an array namespace."""

from importlib import import_module

import numpy as np

from linkedmf.core.errors import DeviceError, check_choice
from linkedmf.linalg.arrays import Namespace


def device_namespace(device: str) -> Namespace:
    """Return NumPy for "cpu" and CuPy for "cuda", once a GPU has answered."""
    check_choice("device", device, ("cpu", "cuda"))
    if device == "cpu":
        return np
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise DeviceError(
            "device='cuda' needs an NVIDIA GPU and CuPy, and CuPy could not be imported. "
            "Install linkedmf with its 'gpu' extra, or use device='cpu'."
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()  # raises where there is no GPU, or no driver
    except RuntimeError as error:
        raise DeviceError(
            f"device='cuda' found no usable GPU ({error}). Use device='cpu'."
        ) from error
    return import_module("array_api_compat.cupy")
