"""The suite's promises to whoever runs it, seen from outside: each test here runs a small suite."""

import os
import subprocess
import sys
import textwrap

import pytest

from tests.support.scratch import CHECKOUT

# A caller that also shows that its variables are the same after the run as before.
CALLER = """
import os, sys, pytest
before = dict(os.environ)
status = pytest.main(["-q", "-p", "tests.support.isolation", "-p", "no:cacheprovider"])
after = {name: value for name, value in os.environ.items() if name in before}
print("restored" if after == before else "changed")
sys.exit(status)
"""


@pytest.fixture
def run_suite(tmp_path):
    def run(source, **variables):
        (tmp_path / "test_inner.py").write_text(textwrap.dedent(source))
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        env |= {"PYTHONPATH": str(CHECKOUT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | variables
        return subprocess.run(
            [sys.executable, "-c", CALLER], cwd=tmp_path, env=env, capture_output=True, text=True
        )

    return run


def test_no_setting_or_key_of_the_callers_reaches_a_test_and_all_are_restored(run_suite):
    names = "CODEX_HOME LONGWATCH_HOME LONGWATCH_CODEX_MODEL_PROVIDER LONGWATCH_DATABASE_URL"
    names += " OPENAI_API_KEY ANTHROPIC_API_KEY HTTPS_PROXY GIT_DIR XDG_CONFIG_HOME"
    result = run_suite(
        """
        import os, subprocess
        AT_IMPORT = list(os.environ.values())

        def test_clean():
            assert "the-callers" not in AT_IMPORT
            assert b"the-callers" not in subprocess.check_output(["env"])
        """,
        **dict.fromkeys(names.split(), "the-callers"),
    )
    assert (result.returncode, result.stdout.split()[-1]) == (0, "restored"), result


def test_each_test_has_its_own_home_and_variables_and_leaves_nothing(run_suite):
    result = run_suite(
        f"""
        import os, pathlib, pytest
        earlier = []

        @pytest.mark.parametrize("attempt", [1, 2])
        def test_alone(home, attempt):
            assert home.state.parent == pathlib.Path.home() != pathlib.Path({os.environ["HOME"]!r})
            assert "CODEX_HOME" not in os.environ
            assert not home.config.exists()
            assert not any(path.exists() for path in earlier)
            os.environ["CODEX_HOME"] = "mine"
            home.config.touch()
            earlier.append(pathlib.Path.home())
        """
    )
    assert "2 passed" in result.stdout, result


def test_the_suite_fails_if_it_creates_anything_in_the_real_home(run_suite, home):
    result = run_suite(f"def test_strays(): open({str(home.config)!r}, 'w').close()")
    assert result.returncode == 1
    assert f"created {home.config} in the real longwatch home" in result.stdout


def test_the_suite_refuses_to_test_another_copy_of_longwatch(run_suite, tmp_path):
    (tmp_path / "longwatch").mkdir()
    (tmp_path / "longwatch/__init__.py").touch()
    (tmp_path / "longwatch/home.py").write_text("Home = None")
    result = run_suite("def test_anything(): pass")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "is not in this checkout" in result.stderr


def test_reaching_past_loopback_fails_a_test_even_if_it_swallows_the_refusal(run_suite):
    # The audit events are raised by hand, so nothing is sent even if the guard is broken.
    result = run_suite(
        """
        import socket, sys, pytest

        def test_loopback():
            with socket.create_server(("127.0.0.1", 0)) as server:
                socket.create_connection(("localhost", server.getsockname()[1])).close()

        def test_address():
            with pytest.raises(ConnectionRefusedError):
                sys.audit("socket.connect", None, ("192.0.2.1", 443))

        def test_name():
            with pytest.raises(ConnectionRefusedError):
                sys.audit("socket.getaddrinfo", "example.invalid", 443, 0, 0, 0)
        """
    )
    assert "3 passed, 2 errors" in result.stdout, result
    assert "tried to reach ['192.0.2.1']" in result.stdout
    assert "tried to reach ['example.invalid']" in result.stdout
