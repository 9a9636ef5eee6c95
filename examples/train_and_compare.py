"""Train a residual on push, judge it against the base and the base retuned, and export it."""

from residual_rl import api

run = api.train(env="push", progress=True)
print(f"base {run.base.success_rate:.0%}, with the residual {run.residual.success_rate:.0%}")
comparison = api.compare(run=run, progress=True)
print(comparison.sentence, f"See {comparison.path / 'report.html'}")
print("The bundle is in", api.export(run=run).path)
