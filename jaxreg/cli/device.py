"""`--device`: where the command's work runs."""

import enum
from typing import Annotated

from typer import Option


class Device(enum.StrEnum):
    CPU = "cpu"
    GPU = "gpu"


DeviceOption = Annotated[
    Device | None, Option(case_sensitive=False, help="By default a GPU, if JAX finds one.")
]


def use_device(device: Device | None) -> None:
    if device is None:
        return
    import jax

    if device is Device.CPU:
        jax.config.update("jax_platforms", "cpu")  # so that no GPU's memory is claimed
    try:
        jax.config.update("jax_default_device", jax.local_devices(backend=device.value)[0])
    except RuntimeError:
        raise ValueError(
            '--device gpu: JAX finds no GPU. In jaxreg\'s folder, run: pip install ".[cuda]"'
        ) from None
