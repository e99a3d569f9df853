"""Our side of starting a project's services in a sandbox."""

import socket
import struct

import msgspec

from longwatch.errors import Code, Conflict, Unavailable
from longwatch.sandbox import services_main
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.keeper import Keeper
from longwatch.sandbox.preludes import Prelude
from longwatch.sandbox.service import SERVICES_FOLDER
from longwatch.text import one_line, parse_duration, storable
from longwatch.texts import Action, Phrase

_CREDENTIALS = struct.Struct("iII")  # a process id, as this side numbers it, then a user and a group


class Services(Prelude):
    def __init__(self, confinement: Confinement) -> None:
        for service in confinement.services:
            if service.port and confinement.network:
                raise Conflict(
                    Code.SERVICE_FAILED,
                    "{}, turns and checks share this machine's ports, so the service {} can't "
                    "keep port {}; in longwatch.toml, leave out `port` and pass on $PORT through `env`",
                    Action(Phrase("with the network allowed"), "with --network"),
                    service.name,
                    service.port,
                )
        described = [
            msgspec.structs.asdict(service)
            | {"seconds": parse_duration(service.timeout), "data": f"{SERVICES_FOLDER}/{service.name}"}
            | {"may_fail": confinement.services_may_fail}
            for service in confinement.services
        ]
        super().__init__(services_main.__file__, msgspec.json.encode(described).decode())

    def open_channel(self) -> tuple[socket.socket, socket.socket]:
        ours, theirs = super().open_channel()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        return ours, theirs

    async def attend(self, keeper: Keeper, channel: socket.socket) -> None:
        await self.readable(channel)
        said, extras, _, _ = channel.recvmsg(2**16, socket.CMSG_SPACE(_CREDENTIALS.size))
        if not said:
            raise ConnectionError("the services' minder ended")
        if said != b".":
            cause, _, output = storable(said.decode(errors="replace")).partition("\n")
            message = "{}; fix its [[service]] in longwatch.toml. It said: {}"
            raise Unavailable(Code.SERVICE_FAILED, message, one_line(cause, 300), one_line(output, 2000))
        keeper.spare_tree(_CREDENTIALS.unpack(extras[0][2])[0])
