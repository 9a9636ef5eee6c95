"""The work of this package's commands: each takes a `Request` and returns an `Outcome`."""
