"""Each guide, followed with the real command. The model is scripted, and the outside services simulated."""

import re
import threading
from pathlib import Path

import pytest

from longwatch.core.base.model import Gate, Goal
from longwatch.testing.model import Call, Hold, Say, Shell
from tests.docs.reader import reads_as
from tests.docs.shop import FILES, FIX, FIXED, does, shop
from tests.support.goals import reviewed, steps, todo_of
from tests.support.repositories import git, read
from tests.support.steward import of_workers
from tests.support.waiting import wait_until


@pytest.mark.follows("docs/guides/fix-a-failing-test.md")
def test_a_failing_test_is_fixed_after_a_false_claim_and_the_fix_is_undone(reader, model):
    folder = shop()
    claim = Call("finish", summary="The code looks right to me.")
    fix = Call("finish", summary="The discount was taken off as cents. It is now a percentage.")
    model.script = reviewed(steps(claim, Shell(FIX), fix), reasons="It works for any percentage.")

    reader.go(until="undo")
    assert read(folder) == FIXED
    reader.go()
    assert read(folder) == FILES


@pytest.mark.follows("docs/guides/overnight.md")
def test_a_plan_is_approved_worked_on_a_branch_and_applied(reader, model, stored):
    folder = shop(FIXED)
    todos = [
        {"title": "Store the coupons", "check": "test -s coupons.py"},
        {"title": "Take a coupon at checkout", "after": ["Store the coupons"]},
    ]
    checkout = "printf 'from cart import total\\nfrom coupons import COUPONS\\n' > checkout.py"
    work = {
        "Store the coupons": does("echo 'COUPONS = {\"TEN\": 10}' > coupons.py", "Codes are in coupons.py."),
        "Take a coupon at checkout": does(checkout, "Checkout looks the code up."),
    }
    plan = steps(Call("plan", todos=todos), Call("finish", summary="First the data, then the checkout."))

    def agent(request):
        title = todo_of(request) if "# Your todo" in request.prompt else ""
        return next((script for words, script in work.items() if words in title), plan)(request)

    model.script = reviewed(agent, reasons="A code gives its discount at checkout.")

    reader.go(until="serve")
    reader.serve()
    stored(Gate, "id = 'q1'")
    reader.go(until="report")
    stored(Goal, "state = 'done'")
    reader.go(until="apply")
    assert read(folder) == FIXED
    reader.go()
    assert read(folder).keys() - FIXED == {"coupons.py", "checkout.py"}


@pytest.mark.follows("docs/guides/make-a-number-better.md")
def test_only_the_tries_that_pass_and_lower_the_number_are_kept(reader, model):
    page = "ITEMS = 20\nQUERIES = 1 + ITEMS + ITEMS  # the cart, each price, each stock level\n"
    bench = "import page\n\nprint('queries:', page.QUERIES)\n"
    folder = shop(FIXED | {"page.py": page, "bench.py": bench})
    tries = [
        does("sed -i 's/1 + ITEMS/1 + 1/' page.py", "Fetch all prices at once."),
        does("sed -i 's/100 - percent/100/' cart.py", "Skip the discount."),
        does("sed -i 's/+ ITEMS /+ 1 /' page.py", "Fetch all stock levels at once."),
    ]
    ideas, current = iter(tries), None

    def agent(request):
        nonlocal current
        current = current if request.results else next(ideas)
        return current(request)

    model.script = reviewed(agent, reasons="The page shows the same data with fewer queries.")

    reader.go()

    assert "QUERIES = 1 + 1 + 1" in (folder / "page.py").read_text()
    assert (folder / "cart.py").read_text() == FIXED["cart.py"]


@pytest.mark.follows("docs/guides/issue-to-pull-request.md")
def test_an_issue_becomes_a_pull_request_that_answers_its_review(
    reader, model, hub, hub_token, home, scanner_ready
):
    repo = hub.add_repo("owner/shop", FILES)
    folder = repo.clone(Path.home() / "shop")
    issue = repo.open_issue(
        "customer", "A discount of 10% takes off 10 cents", "2000 cents should become 1800."
    )
    home.config.write_text("[github]\npoll_seconds = 0.1\nwrite_seconds = 0\n")
    reader.stand_ins = {"https://github.com": hub.url, "acme/shop": "owner/shop"}
    review = "Please say how it rounds."
    first = does(FIX, "The discount was taken off as cents. It is now a percentage.")
    second = does("sed -i 's/a discount/a discount, rounded down/' cart.py", "The docstring now says so.")
    model.script = reviewed(
        lambda request: (second if review in request.prompt else first)(request),
        reasons="It works for any percentage.",
    )

    reader.go(until="serve")
    [pull] = repo.pulls
    assert f"#{issue.number}" in pull.body
    reader.serve()
    repo.review("owner", pull, comments=[("cart.py", 3, review)])
    reply = hub.wait_for(lambda: pull.review_comments[1:], "the answer")[0]
    reader.sees(re.sub(r"<!--.*?-->", "", reply.body, flags=re.DOTALL))
    assert "rounded down" in repo.read(pull.head_sha, "cart.py")
    reader.go()

    assert read(folder) == FILES and git(folder, "branch", "--show-current") == "main"


@pytest.mark.follows("docs/guides/steer-from-a-phone.md")
def test_work_is_delegated_corrected_and_returned_in_a_telegram_chat(reader, model, telegram):
    folder, corrected = shop(), threading.Event()
    delegate = steps(
        Call("delegate", workspace="shop", objective="fix it"), Say("I have handed that over as g1.")
    )
    correct = steps(Call("correct", goal="g1", text="Keep `percent`."), Say("Passed on."))
    ask = Call("ask_owner", question="Should half a cent round up or down?", options=["up", "down"])

    def agent(request):
        if request.tool("delegate"):
            return (correct if "Keep the name" in request.prompt else delegate)(request)
        if "Should half a cent" in request.prompt:
            return does(FIX, "The discount is now a percentage, rounded down.")(request)
        return Hold(corrected, ask)

    model.script = reviewed(agent)
    bot = telegram.add_bot()

    with reader.typing(f"--base-url {telegram.url}", input=bot.token) as setup:
        setup.wait_for("?start=")
        telegram.open_link(re.search(r"https://\S+\?start=\S+", setup.stdout)[0], "olive")
    reader.go(until="serve")
    reader.serve()
    converse(telegram, telegram.dm(bot, "olive"), reader.take("text"))
    corrected.set()
    converse(telegram, telegram.dm(bot, "olive"), reader.take("text"))
    assert read(folder) == FILES and "Keep `percent`." in of_workers(model)[-1].text
    reader.go()
    assert read(folder) == FIXED


def converse(telegram, chat, transcript):
    """Send or press what follows `you:`, and wait for a message that reads as what follows `bot:`."""

    def shown():
        for message in telegram.bot_messages(chat):
            yield message, "\n".join([message.text, " ".join(f"[{label}]" for label in message.buttons)])

    heard = None
    for speaker, words in re.findall(r"(?m)^(\w+): (.*(?:\n .*)*)", transcript):
        if speaker == "bot":
            try:
                [heard] = wait_until(
                    lambda words=words: [each for each, text in shown() if reads_as(words, text)]
                )
            except AssertionError:
                pytest.fail(f"the guide shows:\n{words}\nbut the bot said: {[text for _, text in shown()]}")
        elif words.startswith("["):
            telegram.press(heard, "olive", words.strip("[]"))
        else:
            telegram.say(chat, "olive", words)
