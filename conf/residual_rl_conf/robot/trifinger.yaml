name: trifinger
frontend: real          # or simulation (trifinger_simulation), or stand_in
socket: trifinger.sock  # where the stand-in listens
gains: trained          # of a position policy's loop; or platform, the robot's softer defaults
min_confidence: 0.75    # a pose that the tracker is less sure of counts as not seen
