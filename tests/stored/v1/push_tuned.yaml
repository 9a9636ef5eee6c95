# Success on 4 held-out push episodes: 75.0% before tuning, 50.0% after
format_version: 1
base: fetch:PushBase
params:
  travel_gain: 16.79
  push_gain: 14.59
  steer_gain: 6.175
  push_speed: 0.3074
  standoff: 0.09518
  hover: 0.05755
  line_tolerance: 0.03909
  slip_tolerance: 0.03814
  rest_radius: 0.0211
