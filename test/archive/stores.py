"""The commands that work on a store, and a writer whose file is known at every commit."""

import array
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from support.build import SNAPSHOT, compile_program
from support.process import HANG_SECONDS, environment, messages, run
from support.states import name_of

DIARY_SIZE = 256 << 10
# A slow machine makes a command show its progress.
PROGRESS = re.compile(r"snapshot: [a-z ]+: \d+%$")


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def news_in(stderr):
    return [line for line in messages(stderr) if not PROGRESS.match(line)]


def snapshot(*arguments, status=0, says=(), **options):
    """Runs the command. It must say nothing, or one thing with all the words in `says`."""
    result = run(SNAPSHOT, *arguments, status=status, quiet=False, **options)
    assert len(news_in(result.stderr)) == (1 if says else 0), result.stderr
    assert all(str(word) in result.stderr for word in says), result.stderr
    return result


class Process:
    """A program that runs beside the test."""

    def __init__(self, *command, env=None):
        self._folder = tempfile.TemporaryDirectory(prefix="snapshot-streams-")
        self._stdout, self._stderr = (Path(self._folder.name, name) for name in ("out", "err"))
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            words = [str(word) for word in command]
            self.process = subprocess.Popen(
                words, env=environment(env), stdout=stdout, stderr=stderr
            )

    def close(self):
        self.kill()
        self._folder.cleanup()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def output(self):
        return self._stdout.read_text()

    def errors(self):
        return self._stderr.read_text(errors="replace")

    def until(self, condition):
        """Waits for something that it must bring about before it ends."""
        wait_until(lambda: self.process.poll() is not None or condition())
        assert condition(), f"it ended with {self.process.returncode}: {self.errors()}"
        return self

    def ready(self):
        return self.until(lambda: self.output() == "ready\n")

    def says(self, words):
        return self.until(lambda: words in self.errors())

    def ends(self, status, *words):
        assert self.process.wait(HANG_SECONDS) == status, self.errors()
        assert all(word in self.errors() for word in words), self.errors()

    def stop(self, quiet=True):
        self.process.send_signal(signal.SIGTERM)
        self.ends(0)
        assert not (quiet and news_in(self.errors())), self.errors()


def history(store, *options):
    return json.loads(snapshot("history", "--json", *options, store).stdout)


def spans(store, *options):
    """As [(timeline, first, last)]."""
    return [
        (timeline["timeline"], span["first"]["commit"], span["last"]["commit"])
        for timeline in history(store, *options)["timelines"]
        for span in timeline["spans"]
    ]


def latest(store):
    """The name of the latest commit, or None."""
    return next(((timeline, last) for timeline, _, last in reversed(spans(store))), None)


def await_shipping(archiver, file, store):
    archiver.until(lambda: latest(store) == name_of(file))


def restored(store, *options, **expectations):
    with tempfile.TemporaryDirectory(prefix="snapshot-restored-", dir="/dev/shm") as folder:
        snapshot("restore", *options, store, Path(folder, "copy"), **expectations)
        assert os.listdir(folder) == ["copy"]
        return Path(folder, "copy").read_bytes()


def refuses_to_restore(store, *options, says, status=1):
    """Returns the message."""
    with tempfile.TemporaryDirectory(prefix="snapshot-restored-", dir="/dev/shm") as folder:
        result = snapshot("restore", *options, store, f"{folder}/copy", status=status, says=says)
        assert os.listdir(folder) == []
        return result.stderr


def segments(store):
    return sorted(store.glob("*.entries"))


def size_of(store):
    return sum(path.stat().st_size for path in segments(store))


def diary_at(step):
    """The rule of diary.c."""
    words = array.array("Q", bytes(DIARY_SIZE))
    for each in range(1, step + 1):
        for i in 1, 2, 3:
            words[1 + each * i * 7919 % (len(words) - 1)] = (each * 0x9E3779B97F4A7C15 + i) % 2**64
    words[0] = step
    return words.tobytes()


def step_of(contents):
    """The step that these bytes must be exactly as at."""
    step = int.from_bytes(contents[:8], "little")
    assert contents == diary_at(step)
    return step


def new_diary(path):
    path.write_bytes(diary_at(0))
    return path


def diary(file, steps=0, pause=0):
    """The writer's command."""
    return compile_program(Path(__file__).with_name("diary.c")), file, steps, pause


def steps_in(output):
    """The step of each commit's number, from the writer's output."""
    return dict(map(int, line.split()) for line in output.split("\n")[:-1])


def write_diary(file, steps, pause=0, **options):
    return steps_in(run(*diary(file, steps, pause), **options).stdout)
