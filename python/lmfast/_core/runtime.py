"""Which build of the core runs, and on how many threads."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from lmfast._core._cpu import supported
from lmfast._core.checks import as_count

__all__ = ["build_info", "get_num_threads", "native", "set_num_threads", "threads"]


def _choose_isa() -> str:
    usable = [isa for isa in supported if find_spec(f"lmfast._core._lmfast_{isa}")]
    isa = os.environ.get("LMFAST_ISA") or usable[0]
    if isa not in usable:
        raise ImportError(f"LMFAST_ISA is {isa!r}, but this machine and build can run {usable}")
    return isa


def _threads_from_environment() -> int:
    for variable in ("LMFAST_NUM_THREADS", "OMP_NUM_THREADS"):
        outermost = os.environ.get(variable, "").split(",")[0].strip()
        if outermost.isdecimal() and int(outermost) > 0:
            return as_count(int(outermost), variable, least=1)
    return 0


_isa = _choose_isa()
_default_threads = _threads_from_environment()

if TYPE_CHECKING:
    from lmfast._core import native
else:
    native = import_module(f"lmfast._core._lmfast_{_isa}")


def threads(n_threads: int | None = None) -> int:
    """The count to hand to the core, where 0 means every available CPU."""
    return _default_threads if n_threads is None else as_count(n_threads, "n_threads", least=1)


def set_num_threads(n: int) -> None:
    """Set how many threads a call uses when it is not given `n_threads`."""
    global _default_threads
    _default_threads = as_count(n, "n", least=1)


def get_num_threads() -> int:
    """How many threads a call uses when it is not given `n_threads`."""
    return _default_threads or native.available_cpus()


def build_info() -> dict[str, str]:
    """The instruction set in use, and the Eigen version and compiler that built it."""
    return {"isa": _isa, "eigen": native.eigen, "compiler": native.compiler}


if find_spec("threadpoolctl"):
    import threadpoolctl

    class _Pool(threadpoolctl.LibController):  # type: ignore[misc]
        """Lets `threadpoolctl.threadpool_limits` reach the core's threads."""

        user_api = internal_api = "lmfast"
        filename_prefixes = ("_lmfast_",)
        get_num_threads = staticmethod(get_num_threads)
        set_num_threads = staticmethod(set_num_threads)

        def get_version(self) -> None:
            return None

    threadpoolctl.register(_Pool)
