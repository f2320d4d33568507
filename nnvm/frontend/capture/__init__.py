"""Guards the state that a traced function reads, and notes what it writes there.

The function runs in a parallel world of stand-ins: its own code over substitute globals, shadows
of the user's classes, views of containers. Each stand-in records the reads it answers, so that
later calls can check them. Nothing real is patched, or changed before the end of a call.
"""

from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.stand_ins import StandInCapture
from nnvm.frontend.capture.tape import Recorder

__all__ = ["Capture", "Recorder", "StandInCapture"]
