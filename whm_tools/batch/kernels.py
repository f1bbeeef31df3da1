"""A fresh kernel for each notebook, which starts and stops while other work goes on."""

import gc
import importlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from whm_core.lifeline import end_with

_WITHOUT_TORCH = ("01_data", "10_report")


def prepare(owner: int, with_torch: bool) -> None:
    """Run in a new kernel. The package's own code loads later, when a run notes its commit."""
    end_with(owner)
    gc.disable()  # imports make many objects and little garbage
    try:
        for library in ("pandas", "matplotlib.pyplot", *["torch"] * with_torch):
            importlib.import_module(library)
    finally:
        gc.freeze()
        gc.enable()


def _environment(notebook: Path) -> dict[str, str]:
    # After a kill, the pool's tidying process would report what it removed as leaks.
    filters = filter(None, [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"])
    return os.environ | {
        "JPY_SESSION_NAME": str(notebook),  # as JupyterLab sets it
        "PYTHONWARNINGS": ",".join(filters),
    }


class Kernel(KernelManager):
    """It runs in this environment, whatever kernels are registered."""

    def __init__(self, notebook: Path) -> None:
        super().__init__(
            kernel_name="python3",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_class="jupyter_client.asynchronous.AsyncKernelClient",
        )
        self._clients: list[Any] = []
        self._stopping = False
        call = f"prepare({os.getpid()}, {notebook.stem not in _WITHOUT_TORCH})"
        self.start_kernel(
            extra_arguments=[
                "--log-level=CRITICAL",
                "--HistoryManager.hist_file=:memory:",
                f"--IPKernelApp.code_to_run=exec('from {__name__} import prepare; {call}', dict())",
            ],
            env=_environment(notebook),
        )

    def client(self, **options: Any) -> Any:
        self._clients.append(super().client(**options))
        return self._clients[-1]

    def stop(self) -> None:
        """Ask it to end, without waiting."""
        for client in self._clients:
            client.stop_channels()
        if self.is_alive():
            self.request_shutdown()
        self._stopping = True

    def kill(self) -> None:
        """Its workers follow. They are not killed with it, since one of them tidies up."""
        if process := getattr(self.provisioner, "process", None):
            process.kill()

    def close(self) -> None:
        if not self._stopping:
            self.kill()
        self.finish_shutdown(pollinterval=0.02)
        self.cleanup_resources()


class Kernels:
    """Kernels for these notebooks, in order. One is always started ahead of its turn."""

    def __init__(self, notebooks: Iterable[Path]) -> None:
        self._waiting = map(Kernel, notebooks)
        self._taken: Kernel | None = None
        self._next: Kernel | None = None

    def __enter__(self) -> Self:
        self._next = next(self._waiting)
        return self

    def take(self) -> Kernel:
        assert self._next, "There are more notebooks than were announced."
        earlier, self._taken, self._next = self._taken, self._next, None
        if earlier:
            earlier.close()
        self._next = next(self._waiting, None)
        return self._taken

    def __exit__(self, *error: object) -> None:
        for kernel in filter(None, (self._next, self._taken)):
            kernel.close()
