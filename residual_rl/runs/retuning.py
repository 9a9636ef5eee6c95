"""Retunes a problem's base, for `tune` and for `compare`."""

from residual_rl.analysis.tuning import Search, tune
from residual_rl.runs.problem import Problem
from residual_rl.runs.progress import progress_bar


def retune(problem: Problem, search: Search, seed: int, engine: str, threads: int) -> Problem:
    env = problem.simulate(search.batch, engine, threads)
    with progress_bar("retuning the base", search.generations, "generation") as bar:

        def show(success: float) -> None:
            bar.set_postfix_str(f"success {success:.0%}", refresh=False)
            bar.update()

        return problem.with_base_params(tune(env, problem.base_design(), search, seed, show))
