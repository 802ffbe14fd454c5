"""Write a loss function; get a fit to trust and a fair comparison of optimizers."""

import lazy_loader

# Names load on first use, from the list in __init__.pyi, so `jaxreg --help` never waits for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"
