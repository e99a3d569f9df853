"""What is kept of a turn's commands is bounded, and can be read back in parts."""

from longwatch.core.views.transcripts import read_transcript
from longwatch.hosts.protocol import Activity, Outcome
from longwatch.runner.transcript import Transcript
from longwatch.runner.turn import steps


async def test_commands_are_kept_whole_and_output_by_its_ends_until_the_turns_room_is_used(
    kernel, monkeypatch
):
    monkeypatch.setattr(steps, "ROOM", 30_000)
    monkeypatch.setattr(steps, "MOST_STEPS", 20)
    turn, transcript = kernel.take(kernel.add_goal("one")[0]), Transcript(kernel.store)
    record, script = steps.Steps(transcript, turn), "cat <<END\n" + "line\0\n" * 200 + "END"
    for number in range(30):
        record.begin(Activity("command", script, str(number)))
        record.end(Outcome(str(number), "failed", f"head {'x' * 100_000} tail \udc80", 2))
    await transcript.flush()

    first, *_, last, notice = kernel.read(read_transcript, turn.id, 1000).entries
    assert (first.text, first.state, first.exit_code) == (script.replace("\0", "\ufffd"), "failed", 2)
    assert all(each.reply.startswith("head") and each.reply.endswith("tail ?") for each in (first, last))
    assert len(last.text) + len(last.reply) < 1000 < len(first.reply) < 4100
    assert "after the first 20 are not recorded" in notice.text

    earlier = kernel.read(read_transcript, turn.id, 2).earlier  # between a command and its end
    assert kernel.read(read_transcript, turn.id, 1, earlier).entries == [last]
