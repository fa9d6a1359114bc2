"""Things that run a model, and the one comparison of any of them with the simulator."""

from rcsim.devices.profiles import connect
from rcsim.devices.verification import Verification, verify
from rcsim.network import Device, DeviceError

__all__ = ["Device", "DeviceError", "Verification", "connect", "verify"]
