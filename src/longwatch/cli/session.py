"""What one command has open. Each part is opened on first use."""

from functools import cached_property

from longwatch.home import Home
from longwatch.settings import Settings, load_settings
from longwatch.store.database import Store, open_store


class Session:
    def __init__(self, json: bool = False) -> None:
        self.json = json

    @cached_property
    def home(self) -> Home:
        return Home.open()

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.home)

    @cached_property
    def store(self) -> Store:
        self.settings  # noqa: B018  (a broken config.toml is reported by every command, not some)
        return open_store(self.home)

    def close(self) -> None:
        if "store" in self.__dict__:
            self.store.close()
