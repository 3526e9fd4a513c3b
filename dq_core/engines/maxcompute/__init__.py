"""MaxCompute, through PyODPS's own API."""
