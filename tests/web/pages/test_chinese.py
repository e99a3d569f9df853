"""A Chinese page says our words in Chinese, whenever they were stored, and leaves the user's alone."""

import re

from playwright.sync_api import expect

from longwatch.testing.model import Call, Say
from tests.support.browser import visit
from tests.support.repositories import repository


def english_sentences(page):
    """Runs of English words, outside commands and paths."""
    text = page.locator("main").evaluate(
        "main => { const copy = main.cloneNode(true); "
        "copy.querySelectorAll('code').forEach(code => code.remove()); return copy.textContent }"
    )
    return re.findall(r"(?:[A-Za-z']{2,},? ){2,}[a-z]{2,}", re.sub("`.*?`", "", text))


def test_waits_items_and_refusals_are_chinese_and_json_stays_english(page, model, service, tmp_path):
    model.script = lambda request: (
        Say("好") if request.results else Call("ask_owner", question="Done", options=["{0}", "100%s"])
    )
    api, folder = service.owner, str(repository(tmp_path / "project", {"seed": "1"}))
    page.get_by_role("button", name="中文").click()
    expect(page.locator("html")).to_have_attribute("lang", "zh-Hans")

    api.post("/goals", objective="问", dir=folder, checks=["false"])
    expect(page.locator("#needs .ask")).to_have_text("Done")
    expect(page.locator("#needs")).to_contain_text("100%s")
    broken = str(repository(tmp_path / "{0}%s", {"longwatch.toml": 'setup = "false"'}))
    api.post("/goals", objective="坏", dir=broken, checks=["false"], worktree=True)
    expect(page.locator("#needs")).to_contain_text("请修改 longwatch.toml 中的 setup")
    assert "fix `setup` in longwatch.toml" in api.get("/goals/g2")["pause"]["message"]

    for path in ("/", "/goals/g1", "/goals/g1/todos", "/goals/g2", "/goals/g2/timeline"):
        visit(page, path)
        assert english_sentences(page) == [], path

    visit(page, "/goals/new")
    page.get_by_label("目标描述").fill("新")
    page.get_by_label("工作区或文件夹").fill(f"{folder}-{{}}")
    page.get_by_role("button", name="添加目标").click()
    expect(page.locator("#new-goal .feedback")).to_contain_text(f"没有文件夹 {folder}-{{}}；请检查路径")
    page.goto("/goals/g9")
    expect(page.locator("main")).to_contain_text("没有目标“g9”")
