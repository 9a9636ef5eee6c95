"""Line up behind the puck and push. Line up again if it slips off, and stop at the mark."""

PERIOD_S = 0.04
TOUCHING_M = 0.038  # fixed


class Controller:
    def __init__(
        self,
        gain=4.0,
        push_gain=2.7,
        steer_gain=5.0,
        gap_m=0.012,
        lined_up_m=0.008,
        slipped_m=0.02,
        arrived_m=0.006,
    ):
        self.gain = gain
        self.push_gain = push_gain
        self.steer_gain = steer_gain
        self.gap_m = gap_m
        self.lined_up_m = lined_up_m
        self.slipped_m = slipped_m
        self.arrived_m = arrived_m
        self.phase = "line_up"
        self.target = None

    def __call__(self, observation):
        # Points in the plane are complex numbers.
        tip = complex(*observation["tip_position"][:2])
        puck = complex(*observation["puck_position"][:2])
        way = complex(*observation["desired_goal"][:2]) - puck
        ahead = way / abs(way)
        aside = ((tip - puck) / ahead).imag
        if self.target is None:
            self.target = tip
        if self.phase == "line_up" and abs(aside) < self.lined_up_m:
            self.phase = "push"
        if self.phase == "push" and abs(aside) > self.slipped_m:
            self.phase = "line_up"
        if abs(way) < self.arrived_m:
            self.phase = "done"

        if self.phase == "line_up":
            velocity = self.gain * (puck - (TOUCHING_M + self.gap_m) * ahead - tip)
        elif self.phase == "push":
            velocity = ahead * complex(self.push_gain * abs(way), -self.steer_gain * aside)
        else:
            velocity = 0j
        self.target += PERIOD_S * velocity
        return [self.target.real, self.target.imag]
