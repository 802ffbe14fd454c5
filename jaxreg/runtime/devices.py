"""The device that work runs on, and how much of it suits one kernel."""

from typing import Any

import jax

_CACHED_ENTRIES = 2**19
# A pass holds a few copies of its block, in float64.
_BYTES_FOR_EACH_ENTRY = 512
# For the allocators that do not say.
_MODEST_MEMORY = {"bytes_limit": 2**33, "bytes_in_use": 0}


def default_device() -> Any:
    """Where JAX would put a new array."""
    chosen = jax.config.jax_default_device
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def on_cpu() -> bool:
    return default_device().platform == "cpu"


def block_entries(device: Any = None) -> int:
    """On a CPU, what stays in the cache. Elsewhere, enough to hide the cost of launching."""
    device = device or default_device()
    if device.platform == "cpu":
        return _CACHED_ENTRIES
    return 2 ** (_memory(device)["bytes_limit"] // _BYTES_FOR_EACH_ENTRY).bit_length()


def free_bytes(device: Any) -> int:
    """The unused memory of an accelerator."""
    stats = _memory(device)
    return stats["bytes_limit"] - stats["bytes_in_use"]


def describe_device() -> str:
    device = default_device()
    return "cpu" if device.platform == "cpu" else f"{device.platform} ({device.device_kind})"


def spans_processes(tree: Any) -> bool:
    """Whether other processes hold some of these arrays, and so must make the same calls."""
    leaves = jax.tree.leaves(tree) if jax.process_count() > 1 else []
    return any(isinstance(leaf, jax.Array) and not leaf.is_fully_addressable for leaf in leaves)


def _memory(device: Any) -> dict[str, int]:
    stats = device.memory_stats() or {}
    return stats if stats.get("bytes_limit") else _MODEST_MEMORY
