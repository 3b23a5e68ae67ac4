"""Loggers keep all that is printed, and leave the streams as they found them."""

import contextlib
import io
import itertools
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from chainerlite.loggers import CompleteLogger, TextLogger


def streams():
    return sys.stdout, sys.stderr


def log_in(folder):
    (path,) = Path(folder).glob("*.txt")
    return path.read_text(encoding="utf-8")


@pytest.fixture
def stopped_clock(monkeypatch):
    strftime = time.strftime
    monkeypatch.setattr(
        time, "strftime", lambda form: strftime(form, (2024, 3, 9, 7, 5, 1, 0, 1, 0))
    )


def test_text_is_appended_and_flushed_to_both_at_once():
    Path("log.txt").write_text("old\n")
    stream = io.TextIOWrapper(io.BytesIO(), "utf-8")
    logger = TextLogger(Path("log.txt"), stream)
    assert logger.write("née") == 3
    logger.writelines(["!", "?"])
    assert (log_in("."), stream.buffer.getvalue().decode()) == ("old\nnée!?", "née!?")
    stream.write("held back")
    logger.flush()
    assert stream.buffer.getvalue().endswith(b"held back")
    logger.close()
    logger.close()
    assert logger.closed
    assert not stream.closed


def test_the_default_stream_is_that_of_the_moment():
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        logger = TextLogger("log.txt")
    logger.write("here")
    logger.close()
    assert stream.getvalue() == "here"


def test_it_answers_for_its_stream():
    with open("plain", "w", encoding="latin-1") as stream, TextLogger("log.txt", stream) as logger:
        assert (logger.isatty(), logger.encoding, logger.writable()) == (False, "latin-1", True)
        assert (logger.fileno(), logger.buffer) == (stream.fileno(), stream.buffer)


def test_a_terminal_gets_its_control_codes_and_the_file_does_not():
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    with TextLogger("log.txt", terminal):
        assert sys.stdout.isatty()
        print("\x1b[J\x1b[1;31mloss\x1b[0m")
    assert (terminal.getvalue(), log_in(".")) == ("\x1b[J\x1b[1;31mloss\x1b[0m\n", "loss\n")


def test_the_file_is_utf_8_in_any_locale_and_the_real_streams_survive():
    code = (
        "import sys; from chainerlite.loggers import CompleteLogger\n"
        "logger = CompleteLogger('run'); print('\\u03bb'); logger.close()\n"
        "print('out'); print('err', file=sys.stderr)"
    )
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | plain, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr, log_in("run")) == ("\\u03bb\nout\n", "err\n", "λ\n")


@pytest.mark.parametrize("name", ["stdout", "stderr"])
def test_in_a_block_a_text_logger_stands_in_for_its_stream(name, capsys):
    before = streams()
    with pytest.raises(KeyboardInterrupt), TextLogger("log.txt", getattr(sys, name)):
        print("stdout")
        print("stderr", file=sys.stderr)
        raise KeyboardInterrupt
    assert streams() == before
    assert (log_in("."), *capsys.readouterr()) == (f"{name}\n", "stdout\n", "stderr\n")


def test_closing_undoes_an_installation_by_hand():
    before = streams()
    sys.stdout = sys.stderr = logger = TextLogger("log.txt")
    logger.close()
    assert streams() == before
    with pytest.raises(ValueError, match=r"log\.txt was closed"), logger:
        pass


def test_each_stream_keeps_its_own_text_and_the_log_has_both_in_order(capsys):
    before = streams()
    logger = CompleteLogger("run")
    assert sys.stdout is logger.logger
    print("one")
    print("two", file=sys.stderr)
    print("three")
    logger.close()
    logger.close()
    print("after")
    assert streams() == before
    assert (log_in("run"), *capsys.readouterr()) == (
        "one\ntwo\nthree\n",
        "one\nthree\nafter\n",
        "two\n",
    )


def test_an_error_is_logged_and_the_streams_come_back_even_if_they_were_replaced(capsys):
    before = streams()
    with pytest.raises(ZeroDivisionError), CompleteLogger("run"):
        sys.stdout = sys.stderr = io.StringIO()
        print(1 / 0)
    assert streams() == before
    assert log_in("run").endswith("ZeroDivisionError: division by zero\n")
    assert capsys.readouterr().err == ""  # Python will print it


def test_a_block_restores_the_streams_even_if_a_logger_was_left_open_in_it():
    before = streams()
    with CompleteLogger("outer"):
        inner = CompleteLogger("inner")
    assert streams() == before
    inner.close()
    assert streams() == before


@pytest.mark.parametrize("order", list(itertools.permutations("abc")), ids="".join)
def test_loggers_may_be_closed_in_any_order(order, capsys):
    before, loggers = streams(), {name: CompleteLogger(name) for name in "abc"}
    for name in order:
        print(name, end="")
        loggers[name].close()
    assert streams() == before
    assert capsys.readouterr().out == "".join(order)
    assert [log_in(name) for name in order] == ["".join(order[:n]) for n in (1, 2, 3)]


def test_a_handler_that_outlives_the_logger_still_prints(capsys):
    with CompleteLogger("run"):
        handler = logging.StreamHandler()
    handler.emit(logging.makeLogRecord({"msg": "late"}))
    assert (capsys.readouterr().err, log_in("run")) == ("late\n", "")


def test_a_log_of_the_same_second_is_added_to(stopped_clock):
    for text in "first", "second":
        with CompleteLogger("run"):
            print(text)
    assert Path("run/train-2024-03-09-07_05_01.txt").read_text() == "first\nsecond\n"


def test_training_files_go_under_the_epoch():
    with CompleteLogger(root := os.path.join("new", "run")) as logger:
        assert (logger.root, logger.phase, logger.epoch) == (root, "train", 0)
        assert Path(logger.visualize_directory) == Path("new/run/visualize")
        assert Path(logger.checkpoint_directory) == Path("new/run/checkpoints")
        for epoch in 0, 3:
            if epoch:
                logger.set_epoch(epoch)
            Path(logger.get_image_path("a.png")).touch()
            Path(logger.get_checkpoint_path()).touch()
        assert logger.epoch == 3
        for arguments in ["best"], [0, ".h5"]:
            Path(logger.get_checkpoint_path(*arguments)).touch()
    assert {path.relative_to(root).as_posix() for path in Path(root).glob("*/**/*.*")} == {
        *("visualize/0/a.png", "visualize/3/a.png"),
        *(f"checkpoints/{name}" for name in ("0.npz", "3.npz", "best.npz", "0.h5")),
    }


def test_the_files_of_another_phase_go_under_its_name(stopped_clock):
    with CompleteLogger(Path("run"), "test") as logger:
        assert logger.epoch == "test"
        assert os.listdir("run/visualize") == ["test"]
        logger.set_epoch(5)
        assert Path(logger.get_image_path("a.png")) == Path("run/visualize/test/a.png")
        assert Path(logger.get_checkpoint_path()) == Path("run/checkpoints/test.npz")
    assert Path("run/test-2024-03-09-07_05_01.txt").exists()


def test_bad_arguments_leave_the_streams_and_the_disk_alone():
    before = streams()
    Path("file").touch()
    with pytest.raises(OSError, match="file"):
        CompleteLogger("file")
    for phase in "a/b", "..", "", None:
        with pytest.raises(ValueError, match="phase must be a name"):
            CompleteLogger("run", phase)
    with pytest.raises(TypeError, match="stream must have write and flush, got 'stdout'"):
        TextLogger("log.txt", "stdout")
    assert (streams(), os.listdir()) == (before, ["file"])
