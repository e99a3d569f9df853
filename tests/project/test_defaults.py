"""What happens to someone who leaves an option out."""

from pathlib import Path

import pytest

from longwatch.operations.upkeep.move_store import require_tls_choice


def test_a_backup_goes_where_no_agent_can_read_it(cli, home):
    file = Path(cli.json("db", "backup")["file"])
    assert file.is_relative_to(home.state)
    cli("db", "verify", file)


@pytest.mark.parametrize("command", ["move", "join"])
def test_a_store_on_another_machine_is_not_trusted_unasked(cli, command):
    refusal = cli.json("db", command, "postgresql://me@db.invalid/longwatch", status=1)
    assert refusal["error"]["code"] == "no_sslmode"


@pytest.mark.parametrize(
    "place", ["db.invalid/x?sslmode=disable", "localhost/x", "[::1]:5433/x", "/x", "/x?host=/run/postgresql"]
)
def test_a_local_store_or_a_chosen_sslmode_is_accepted(place):
    assert require_tls_choice(f"postgresql://{place}") is None
