"""`warmup` leaves no kernel for a later fit to compile."""

import pkgutil
from importlib import import_module

import linsep
from linsep.runtime import kernel_cache
from linsep.runtime.kernels import Kernel


def every_kernel():
    names = [found.name for found in pkgutil.walk_packages(linsep.__path__, "linsep.")]
    modules = [name for name in names if name.split(".")[1] in kernel_cache.KERNEL_LAYERS]
    values = [value for name in modules for value in vars(import_module(name)).values()]
    return {value for value in values if isinstance(value, Kernel)}


def test_warmup_compiles_every_kernel(monkeypatch):
    kernels = every_kernel()
    assert kernels
    # Decide as a new installation would, whatever other tests have run. Stored code still loads.
    for kernel in kernels:
        monkeypatch.setattr(kernel, "_is_stored", lambda _: False)
        monkeypatch.setattr(kernel, "_seconds_without", 0.0)
        kernel._loaded.clear()
        vars(kernel).pop("_compiled", None)
    linsep.warmup()
    missed = [kernel for kernel in kernels if "_compiled" not in vars(kernel)]
    assert [f"{kernel.__module__}.{kernel.__name__}" for kernel in missed] == []
