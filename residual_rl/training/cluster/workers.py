"""Objects that live in Ray's processes, and are built again if one dies. Only this file has Ray."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from residual_rl.config import project
from residual_rl.core.errors import UserError, needed
from residual_rl.core.progress import say
from residual_rl.core.settings import within

MOST_DEATHS = 3  # of one worker, in one call
START_SECONDS = 300


@dataclass(frozen=True, kw_only=True)
class ClusterSettings:
    """conf/train.yaml has the meanings. A run does not store them, as they change no result."""

    address: str = "auto"
    samplers: int = within(0, 4096, default=0)
    evaluators: int = within(0, 64, default=0)


def _ray() -> Any:
    return needed("ray", "cluster.samplers or evaluators", 'Run: pip install "residual-rl[ray]"')


@contextlib.contextmanager
def connected(settings: ClusterSettings) -> Iterator[None]:
    """Join a running cluster, if the settings ask for workers. This never starts one."""
    wanted = settings.samplers + settings.evaluators
    if not wanted:
        yield
        return
    ray = _ray()
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():  # under Hydra's Ray launcher, it is
            try:
                ray.init(settings.address, log_to_driver=False, logging_level="ERROR")
            except (ConnectionError, ValueError):
                raise UserError(
                    f"found no Ray cluster at cluster.address={settings.address}. "
                    "Start one with: ray start --head"
                ) from None
            stack.callback(ray.shutdown)
        cores = ray.cluster_resources().get("CPU", 0)
        if cores < wanted:
            raise UserError(
                f"the cluster has {cores:g} CPUs for {wanted} workers; "
                "lower cluster.samplers, or add a node"
            )
        yield


class _Host:
    """A user's error crosses as a value, which keeps Ray's traceback out of its message."""

    def __init__(self, own: project.Project) -> None:
        self._project = own

    def call(self, method: str | Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        try:
            with self._project.active():
                if isinstance(method, str):
                    return getattr(self._held, method)(*arguments)
                self._held: Any = method(*arguments)
        except UserError as error:
            return error
        except Exception as error:
            place = self._project.blame(error)
            if place:
                return UserError(f"your code failed in {place}")
            raise
        return None


def _checked(answer: Any) -> Any:
    if isinstance(answer, UserError):
        raise answer
    return answer


class Worker:
    """Holds `build(*arguments)`. One call is under way at a time: `send`, then `receive`.

    journal: the calls that bring a new process to where the last one was.
    """

    def __init__(self, build: Callable[..., Any], *arguments: Any) -> None:
        self._ray = _ray()
        self._project = project.current()
        self._first = build, arguments
        self.journal: list[tuple[str, tuple[Any, ...]]] = []
        self._is_closed = False
        self._start()

    def _start(self) -> None:
        placed = {"num_cpus": 1, "scheduling_strategy": "SPREAD"}
        self._process = self._ray.remote(_Host).options(**placed).remote(self._project)
        self._building = self._process.call.remote(*self._first)
        for call in self.journal:  # Ray keeps their order
            self._process.call.remote(*call)

    def send(self, method: str, *arguments: Any) -> None:
        """Begin a call of the held object's method, and return at once."""
        self._call = method, arguments
        self._answer = self._process.call.remote(*self._call)

    def close(self) -> None:
        """End the process. A call that is under way raises an error."""
        self._is_closed = True
        self._ray.kill(self._process)

    def is_done(self) -> bool:
        """Return whether the call's answer is ready."""
        return bool(self._ray.wait([self._answer], timeout=0)[0])

    def receive(self) -> Any:
        """Wait for the call's answer and return it.

        If the process dies, a new one repeats the call.
        """
        errors = self._ray.exceptions
        for _ in range(MOST_DEATHS):
            try:
                if self._building is not None:
                    _checked(self._ray.get(self._building, timeout=START_SECONDS))
                    self._building = None
                return _checked(self._ray.get(self._answer))
            except errors.GetTimeoutError:
                raise UserError(
                    f"no CPU of the cluster came free in {START_SECONDS} s; "
                    "add a node, and resume the run"
                ) from None
            except errors.RayTaskError:
                raise
            except errors.RayError:
                if self._is_closed:
                    raise
                say("A worker died, and another takes its place")
                self._start()
                self.send(self._call[0], *self._call[1])
        raise UserError(
            f"a worker died {MOST_DEATHS} times in a row. Check that each node has this package "
            "and enough memory, and resume the run"
        )
