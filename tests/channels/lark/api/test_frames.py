import json

from hypothesis import given
from hypothesis import strategies as st

from longwatch.channels.lark.api import frames
from longwatch.channels.lark.api.errors import LarkError
from longwatch.channels.lark.api.messages import Message, parse_event
from longwatch.testing.lark import wire


def data_frame(payload, id="a", seq=0, parts=1):
    headers = {"type": "event", "message_id": id, "seq": str(seq), "sum": str(parts)}
    return wire.Frame(300, 7, wire.DATA, headers, payload).encode()


def test_a_ping_has_the_bytes_that_the_official_sdk_sends():
    assert frames.ping(7).hex() == "08001000180720002a0c0a0474797065120470696e67"


def test_an_ack_echoes_the_frame_even_the_fields_that_we_do_not_read():
    ack = frames.ack(frames.parse(data_frame(b"{}")), handled=True, seconds=0.012, answer=b"{}")
    echoed = wire.Frame.decode(ack)
    assert (echoed.sequence, echoed.headers["message_id"], echoed.headers["biz_rt"]) == (300, "a", "12")
    assert json.loads(echoed.payload) == {"code": 200, "data": "e30="}
    assert b"log-300" in ack


@given(st.integers(0, 90), st.integers(0, 8), st.binary(max_size=8))
def test_a_damaged_frame_is_dropped_or_can_be_acked(start, length, damage):
    whole = data_frame(b"{}")
    if frame := frames.parse(whole[:start] + damage + whole[start + length :]):
        frames.Assembler().add(frame, 0)
        assert b'{"code":200}' in frames.ack(frame, handled=True, seconds=0)


@given(st.lists(st.binary(max_size=5), min_size=2, max_size=5), st.randoms())
def test_the_parts_of_two_events_join_in_any_order(parts, random):
    raw = [data_frame(id.encode() + part, id, n, len(parts)) for id in "ab" for n, part in enumerate(parts)]
    random.shuffle(raw)
    assembler = frames.Assembler()
    joined = [assembler.add(frames.parse(frame), 0) for frame in [raw[0], *raw]]
    assert sorted(filter(None, joined)) == [b"".join(id + part for part in parts) for id in (b"a", b"b")]


def test_parts_that_never_complete_are_forgotten():
    assembler = frames.Assembler()
    assert assembler.add(frames.parse(data_frame(b"x", parts=10**15)), 0) is None
    assert assembler.add(frames.parse(data_frame(b"x", seq=0, parts=2)), 0) is None
    assert assembler.add(frames.parse(data_frame(b"y", seq=1, parts=2)), 6) is None
    assert frames.parse(data_frame(b"x", seq=2, parts=2)) is None


MESSAGE = {
    "message_id": "om_1",
    "chat_id": "oc_1",
    "chat_type": "p2p",
    "message_type": "text",
    "create_time": "1767225600000",
    "content": "{}",
    "root_id": "",
    "thread_id": None,
    "mentions": None,
}
VALUES = st.none() | st.integers() | st.text(max_size=3) | st.lists(st.fixed_dictionaries({"key": st.text()}))


@given(st.dictionaries(st.sampled_from(sorted(MESSAGE)), VALUES, max_size=2))
def test_an_odd_event_is_a_sound_message_or_a_plain_error(changes):
    event = {"sender": {"sender_type": "user"}, "message": MESSAGE | changes}
    try:
        message = parse_event(json.dumps({"header": {"event_type": "im.message.receive_v1"}, "event": event}))
    except LarkError:
        assert changes
    else:
        assert isinstance(message, Message)
        assert "" not in (message.id, message.chat, message.root, message.thread)
        assert not message.from_person, "nobody is named as the sender"
