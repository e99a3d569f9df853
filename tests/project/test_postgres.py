import psycopg
import pytest

from tests.support.postgres import Postgres


@pytest.mark.parametrize("attempt", [1, 2])
def test_each_test_gets_an_empty_database(postgres_url, attempt):
    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT to_regclass('left_behind')").fetchone() == (None,)
        connection.execute("CREATE TABLE left_behind ()")


def test_a_server_keeps_its_address_and_data_through_a_crash_and_is_gone_afterwards():
    with Postgres() as server:
        url = server.create_database()
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT '你好' AS word")
        server.restart(crash=True)
        with psycopg.connect(url) as connection:
            assert connection.execute("SELECT word FROM kept").fetchall() == [("你好",)]
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(url)
