"""A target without each case or group in turn."""

from glmdiag.results.leave_out.refitting import leave_each_out
from glmdiag.results.leave_out.result import LeaveOut

__all__ = ["LeaveOut", "leave_each_out"]
