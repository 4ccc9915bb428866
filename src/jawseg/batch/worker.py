"""The process that segments. It reads one task a line, as JSON, and answers each with an error message or null."""

import _thread
import json
import os
import queue
import signal
import sys
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from jawseg.errors import JawsegError
from jawseg.files import tidy_on_termination


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", buffering=1)
    # Libraries must neither print into the replies nor, as they do on Windows while loading, wait for the requests.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    tasks = queue.SimpleQueue[bytes]()
    with tidy_on_termination():
        threading.Thread(target=_listen, args=(requests, tasks), daemon=True).start()
        while task := tasks.get():
            print(json.dumps(_attempt(json.loads(task))), file=replies)


def _listen(requests: BinaryIO, tasks: queue.SimpleQueue[bytes]) -> None:
    for line in requests:
        tasks.put(line)
    # The parent has ended or was killed: whoever takes over must find the folder free.
    _thread.interrupt_main(signal.SIGTERM)
    tasks.put(b"")


def _attempt(task: dict[str, Any]) -> str | None:
    try:
        _run(task)
    except MemoryError:
        sys.exit("MemoryError")
    except (JawsegError, OSError) as error:
        return str(error)
    except Exception as error:
        return f"Unexpected {type(error).__name__}: {error}"
    return None


def _run(task: dict[str, Any]) -> None:
    """A case that a person has corrected is never segmented again: it gets its outputs from the correction."""
    from jawseg.api import segment_to_folder
    from jawseg.outputs import update_result
    from jawseg.outputs.folder import saved_folder
    from jawseg.outputs.summary import file_sha256, read_summary

    model = _model(task.pop("model"), task.pop("model_sha256"))
    if not read_summary(Path(task["folder"])).get("corrected"):
        segment_to_folder(model=model, **task)
        return
    saved = saved_folder(task["folder"])
    _check_axes(saved.summary["scan"], task.get("axes"))
    meshed = (saved.summary["meshed_from"] or {}).get("sha256")
    saved.check_replaceable(path.name for path in saved.edited_label_files() if file_sha256(path) != meshed)
    options = {key: task[key] for key in ("outputs", "tolerance_mm", "series", "threads")}
    update_result(saved.path, task["scan"], **options)


def _check_axes(recorded: dict[str, Any], axes: str | None) -> None:
    """An update reads the scan as it was read then, so with other axes stated the result would be mirrored."""
    import numpy as np

    from jawseg.scans.axes import axes_of
    from jawseg.volume import Grid

    if axes is None or "affine" not in recorded:
        return
    if (earlier := axes_of(Grid((1, 1, 1), np.array(recorded["affine"])))) != axes:
        message = f"This case was corrected with the axes {earlier}, not {axes}. Move its folder to segment it again."
        raise JawsegError(message, code="corrected_result")


@lru_cache(maxsize=1)
def _model(source: str, sha256: str) -> Any:
    from jawseg.models import load_model

    model = load_model(source)
    if model.sha256 != sha256:
        raise JawsegError(f"The model {source} is not the one that the batch started with.", code="model_changed")
    return model


if __name__ == "__main__":
    serve()
