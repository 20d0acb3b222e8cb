"""Paths that lead to a pipe, a socket, a device or too much. Every node here is made in the sandbox."""

import os
import resource
import socket
import stat

import pytest

LINK = ["link", "--share", "all", "--hub"]


def pipe(path):
    os.mkfifo(path)


def unix_socket(path):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))


def device(path):
    try:
        os.mknod(path, stat.S_IFCHR | 0o600, os.makedev(0, 0))  # which no driver has
    except PermissionError:
        pytest.skip("only root can make a device")


def folder(path):
    path.mkdir()


def loop(path):
    path.symlink_to(path)


def huge(path):
    path.touch()
    os.truncate(path, 1 << 36)


@pytest.mark.parametrize("make", [pipe, unix_socket, device, folder, loop, huge])
def test_each_command_refuses_what_is_no_file_of_its_kind_and_leaves_it_alone(box, make):
    make(node := box.root / "node")
    before = node.lstat()
    commands = [["backup"], ["restore"], LINK, ["up", "-f"], ["hub", "add", "laptop", "--dir"]]
    for words in commands + [["hub", "init", "127.0.0.1", "--existing", "--dir"]] * (make is not folder):
        assert "node" in box.refusal(*words, "node"), words
    assert node.lstat()[:7] == before[:7]


def test_a_backup_follows_a_link_to_a_backup_but_not_to_a_pipe(box):
    (box.root / "link").symlink_to("target")
    box.ax("backup", "link")
    box.ax("restore", "target")
    (box.root / "target").unlink()
    pipe(box.root / "target")
    assert "it is a pipe" in box.refusal("backup", "link")


def test_a_backup_takes_the_place_of_none_of_the_brokers_files(box):
    for name in ("broker.lock", "mailbox.db-wal", "mailbox.moved.db"):
        assert "Choose another file" in box.refusal("backup", box.state / name)
    box.ax("backup", box.state / "saved.db")


def test_a_backup_with_no_room_blames_its_own_disk_and_keeps_the_last_backup(box):
    box.ax("backup", "backup.db")
    saved = (box.root / "backup.db").read_bytes()
    said = box.refusal(
        "backup", "backup.db", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000,) * 2)
    )
    assert ("backup.db: its disk is full" in said, "mailbox" in said) == (True, False)
    assert [path.read_bytes() for path in box.root.glob("*backup*")] == [saved]


def test_a_hub_file_may_come_through_a_pipe_but_not_without_end(box):
    def refusal(writer):
        reading, writing = os.pipe()
        with box.start(*LINK, f"/dev/fd/{reading}", pass_fds=[reading]) as process:  # as a shell's <(…) does
            os.close(reading)
            with open(writing, "wb", buffering=0) as file:
                writer(file)
            return process.communicate()[1].decode()

    def endless(file):
        with pytest.raises(BrokenPipeError):
            while True:
                file.write(b"#" * 65_536)

    assert "over 1 MB" in refusal(endless)
    assert "field `servers`" in refusal(lambda file: file.write(b'machine = "laptop"'))


@pytest.mark.parametrize("make", [pipe, device, huge])
def test_a_config_that_is_no_settings_file_stops_commands_but_not_the_broker(box, make):
    box.send("user", "before")
    broker = box.broker_pid()
    make(box.state / "config.toml")
    assert "config.toml: it is" in box.refusal("send", "user", "refused")
    (box.state / "config.toml").unlink()
    box.ax("send", "user", "after")
    assert box.broker_pid() == broker


def test_a_team_file_that_is_a_pipe_is_not_opened(box):
    pipe(box.root / "ax.toml")
    box.ax("send", "user", "hello")
    assert "it is a pipe" in box.refusal("up", "-f", ".")
