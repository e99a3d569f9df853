"""Asking the owner at a terminal, while other tasks go on."""

import asyncio
import signal
import sys


def can_prompt() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


async def prompt(words: str, may_be_empty: bool = False) -> str:
    """Ctrl-C and Ctrl-D interrupt the command, as SIGINT does at any other time."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    asking = PromptSession[str](words, output=create_output(sys.stderr))
    try:
        while not ((text := (await asking.prompt_async(handle_sigint=False)).strip()) or may_be_empty):
            pass
    except (KeyboardInterrupt, EOFError):
        signal.raise_signal(signal.SIGINT)
        await asyncio.Event().wait()
    return text
