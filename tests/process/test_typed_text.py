"""Nothing typed is changed or dropped in silence, and a command that fails stores nothing."""

import pytest

from tests.rig.terminal import until


def texts(box):
    return [entry["text"] for entry in box.call("log")]


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("git checkout -- file", "git checkout -- file"),
        ("a -- -h --json --", "a -- -h --json --"),
        ("-- -h and --urgent", "-h and --urgent"),
        ("5 - 3", "5 - 3"),
        ("it gives -1 or --- or ->", "it gives -1 or --- or ->"),
    ],
)
def test_words_are_kept(box, words, text):
    done = box.run("send", "user", *words.split())
    assert (done.returncode, done.stderr, texts(box)) == (0, "", [text])


@pytest.mark.parametrize("text", ["-h is broken", "--force it", "- a list\n- of two"])
def test_a_quoted_text_may_begin_like_an_option(box, text):
    box.ax("send", "--from=ci", "user", text, "--urgent")
    assert texts(box) == [text]


@pytest.mark.parametrize("command", ["send user", "ask user", "reply msg_x", "interrupt web", "role web"])
@pytest.mark.parametrize("words", ["try ls -h", "rm -rf build", "see --help"])
def test_a_word_like_an_option_is_refused_with_advice(box, command, words):
    assert "put the whole text in quotes" in box.refusal(*command.split(), *words.split(), code=2)
    assert not (box.state / "mailbox.db").exists()


def test_help_before_the_text_is_help(box):
    assert box.ax("send", "user", "-h").startswith("usage: ax send")


@pytest.mark.parametrize(
    ("words", "piped", "text", "warning"),
    [
        ("review", b"a diff", "review", "add - after the text"),
        ("see - this", b"piped", "see this\n\npiped", "left out of the text"),
        ("this is --urgent now", b"", "this is now", "--urgent was taken as an option"),
    ],
)
def test_what_is_left_out_is_said(box, words, piped, text, warning):
    assert (warning in box.run("send", "user", *words.split(), stdin=piped).stderr, texts(box)) == (True, [text])


@pytest.mark.parametrize("command", ["send user", "ask user", "reply msg_x", "interrupt web"])
@pytest.mark.parametrize(("words", "piped"), [("check this -", b""), ("- check this", b"\n"), ("-", b"")])
def test_a_dash_with_nothing_piped_is_refused(box, command, words, piped):
    assert "which was empty" in box.refusal(*command.split(), *words.split(), stdin=piped)
    assert not (box.state / "mailbox.db").exists()


def test_at_a_terminal_a_pipe_that_is_still_being_filled_is_noticed_and_not_waited_for(box, tmux):
    pane = tmux.open(["sh", "-c", "sleep 600 | ax send user review"], box.root)
    until(lambda: "is not being sent" in tmux.screen(pane) and "msg_" in tmux.screen(pane), "the warning and the id")


@pytest.mark.parametrize(
    "words",
    [
        "wait msg_x --from typo",
        "reply msg_x hello --from typo",
        "send nobody hello --from typo",
        "ask nobody - --from typo",
    ],
)
def test_a_command_that_fails_stores_nothing(box, words):
    box.refusal(*words.split(), stdin=b"x" * 100_000)
    assert box.sql("SELECT name FROM agents") == [("user",), ("ax",)]
    assert box.sql("SELECT count(*) FROM rests") == [(0,)]
