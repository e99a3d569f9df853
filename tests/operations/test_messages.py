from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import GoalSpec
from longwatch.core.goals import goals
from longwatch.operations.messages import goal_message


def test_a_commit_message_holds_no_credential_though_premerge_is_off(home, store, project):
    goal = store.write(goals.add_goal, OWNER, GoalSpec(objective="Log in", dir=str(project), machine="here"))
    key = "q7Zr4Lm9" + "Xv2Tb8Kd5"
    server = "10.1.2.3"  # premerge: allow a made-up address

    message = goal_message(home, goal, "Log in", f"It now sends api_key={key} to {server}.")

    assert message.body == f"It now sends [credential] to {server}."
