friction: {parameter: friction, target: all, distribution: constant, value: 0.18}
