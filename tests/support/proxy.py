"""A loopback TCP proxy that stands for the network between one machine and its database."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    """`with Proxy(database_url) as proxy:`, and connect to `proxy.url`."""

    def __init__(self, url, listener=None):
        self._server = "127.0.0.1", urlsplit(url).port
        self._listener = listener or socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._server[1]}/", f":{self._listener.getsockname()[1]}/")
        self.lost_an_answer = threading.Event()
        self._state, self._marker, self._marked = "up", None, None
        self._sockets, self._dead, self._threads = [], set(), []
        self._acceptor = threading.Thread(target=self._accept)

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._acceptor.join()
        self.cut()
        for thread in self._threads:
            thread.join()
        for each in (self._listener, *self._sockets):
            each.close()

    def cut(self):
        """Close every connection, and each new one."""
        self._state = "cut"
        _hang_up(*self._sockets)

    def black_hole(self):
        """Keep connections open, acknowledge their bytes and deliver none. They stay so after `heal`."""
        self._state = "silent"
        self._dead.update(self._sockets)

    def heal(self):
        self._state = "up"

    def lose_the_answer_to_commit(self, marker):
        """The next transaction that sends these bytes commits, and its client never hears so."""
        self._marker = marker

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets.append(client)
                if self._state == "cut":
                    _hang_up(client)
                elif self._state == "up":
                    self._connect(client)

    def _connect(self, client):
        try:
            server = socket.create_connection(self._server)
        except ConnectionRefusedError:
            _hang_up(client)
            return
        self._sockets.append(server)
        for ends in ((client, server), (server, client)):
            ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._threads.append(threading.Thread(target=self._pump, args=ends))
            self._threads[-1].start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if self._marker and self._marker in data:
                    self._marked, self._marker = sink, None
                if source is self._marked and b"COMMIT" in data:
                    self.lost_an_answer.set()
                    break
                if source not in self._dead:
                    sink.sendall(data)
        if source not in self._dead:
            _hang_up(sink)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
