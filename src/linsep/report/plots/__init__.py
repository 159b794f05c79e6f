"""The drawing behind `linsep.plot`."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("Plots need the report extra: pip install 'linsep[report]'")
