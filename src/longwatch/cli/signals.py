"""Being asked to end, by Ctrl-C, a service manager or a closed terminal."""

import asyncio
import signal


def signalled() -> asyncio.Event:
    """Catch the signals that ask us to end, and give an event that they set."""
    event = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number is signal.SIGINT or signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, event.set)
    return event
