"""The band in which an anomaly rule expects a value. No I/O. docs/anomaly-detection.md explains the method."""
