"""A loopback stand-in for MaxCompute that the real PyODPS client talks to."""

from tests.support.maxcompute.standin import StandIn

__all__ = ["StandIn"]
