"""Workers that play whole episodes, on this machine's other cores or on a cluster."""
