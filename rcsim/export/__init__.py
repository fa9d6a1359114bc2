"""Writers for other runtimes, a package for each. They only write; `devices.verify` checks what they wrote."""
