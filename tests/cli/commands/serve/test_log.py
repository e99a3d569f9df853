"""The service's log when it can't be written."""

import logging

from longwatch.cli.commands.serve.log import start_logging


def test_a_log_on_a_full_disk_prints_no_traceback(home, monkeypatch, capsys):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    home.logs.mkdir()
    (home.logs / "serve.log").symlink_to("/dev/full")
    start_logging(home, to_terminal=True)
    logging.getLogger("longwatch").warning("the disk is full")
    assert capsys.readouterr().err.count("\n") == 1
