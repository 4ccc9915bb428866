import csv
import errno
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import filelock
import numpy as np
import pytest

from jawseg.files import replacing, sole_use, tidy_on_termination, write_csv


def test_the_file_appears_only_when_it_is_whole(tmp_path):
    path = tmp_path / "new" / "labels.nii.gz"
    with replacing(path) as temporary:
        temporary.write_text("whole")
        assert temporary.name == path.name
        assert not path.exists()
    assert path.read_text() == "whole"
    assert list(path.parent.iterdir()) == [path]


def test_a_failure_keeps_the_earlier_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "report.json"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_names_stay_text_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "+a", "-a", "@SUM(A1)", "\t=1", " =1", Path("=a"), "Müller, a=b"]
    write_csv(tmp_path / "a.csv", ["=name", "value", "none"], [(name, np.float64(-1.5), None) for name in names])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "value", "none"]
    assert rows == [[f"'{name}", "-1.5", ""] for name in names[:-1]] + [["Müller, a=b", "-1.5", ""]]


class Busy(Exception):
    pass


def test_a_lock_never_lets_two_in_and_leaves_no_file(tmp_path):
    inside, crowds = [], []

    def visit(_):
        for _ in range(300):
            with suppress(Busy), sole_use(tmp_path / "lock", Busy()):
                inside.append(None)
                time.sleep(0)
                crowds.append(len(inside))
                inside.pop()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(visit, range(4)))
    assert set(crowds) == {1} and not list(tmp_path.iterdir())


def test_a_lock_on_a_file_that_was_removed_meanwhile_does_not_count(tmp_path, monkeypatch):
    lock, real = tmp_path / "lock", filelock.lock_descriptor
    first, second = sole_use(lock, Busy()), sole_use(lock, Busy())

    pending = [lambda: (first.__exit__(None, None, None), second.__enter__())]

    def after_a_change_of_hands(descriptor, **options):
        while pending:
            pending.pop()()
        return real(descriptor, **options)

    first.__enter__()
    monkeypatch.setattr(filelock, "lock_descriptor", after_a_change_of_hands)
    with pytest.raises(Busy), sole_use(lock, Busy()):
        pass
    second.__exit__(None, None, None)


def test_a_lock_file_that_another_user_left_is_no_obstacle(tmp_path, monkeypatch):
    lock, real = tmp_path / "lock", os.open
    lock.touch()

    def read_only(path, flags, *mode):
        if flags & os.O_RDWR and not flags & os.O_EXCL:
            raise PermissionError
        return real(path, flags, *mode)

    monkeypatch.setattr(os, "access", lambda path, mode: False)
    monkeypatch.setattr(os, "open", read_only)
    with sole_use(lock, Busy()), pytest.raises(Busy), sole_use(lock, Busy()):
        pass


def test_a_file_system_without_locks_still_lets_only_one_in(tmp_path, monkeypatch):
    def refuse(descriptor, **options):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(filelock, "lock_descriptor", refuse)
    with sole_use(tmp_path / "lock", Busy()), pytest.raises(Busy), sole_use(tmp_path / "lock", Busy()):
        pass
    assert not list(tmp_path.iterdir())


def test_termination_unwinds_and_the_callers_handler_comes_back(tmp_path):
    with pytest.raises(SystemExit) as ended, tidy_on_termination(), replacing(tmp_path / "a") as temporary:
        temporary.touch()
        signal.raise_signal(signal.SIGTERM)
    assert ended.value.code == 128 + signal.SIGTERM and not list(tmp_path.iterdir())
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
