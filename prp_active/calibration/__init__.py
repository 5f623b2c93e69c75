"""Measuring a judge against trusted labels."""

from prp_active.calibration.fit import Calibration, calibrate

__all__ = ["Calibration", "calibrate"]
