"""Random loops mark exactly the bytes that they write, however the optimizer reshapes them."""

import random

import pytest
from builds import MAJORS, build, committed_by, differences

LOOPS = 60
ROOM = 4096  # for each loop, which begins in its middle


def random_body(rng):
    """Statements that write near p[i], and that may be skipped or leave the loop."""
    stride = rng.choice([0, 1, 1, 1, 2, 3])
    statements = [
        f"p[{stride} * i + {offset}] = i + {offset + 300};"
        for offset in rng.sample(range(3), rng.randint(1, 3))
    ]
    extras = [
        "if (in[i & 255] == 3) break;",
        "if (in[i & 255] == 5) return;",
        "if (in[i & 255] & 1) continue;",
        "if (in[i & 255] & 2) q[i] = 9;",
        "*q = i | 1;",
        "q[in[i & 255]] = 7;",
        "for (int j = 0; j < in[i & 255]; ++j) q[j + i] = j + 1;",
        "switch (in[i & 255]) { case 1: case 9: case 20: return; case 2: *q = 2; }",
    ]
    statements += rng.sample(extras, rng.choice([0, 0, 1, 1, 2]))
    rng.shuffle(statements)
    return " ".join(statements)


def random_program(seed):
    rng = random.Random(seed)
    table = ", ".join(str(rng.randrange(30)) for _ in range(256))
    lines = ['#include "mapping.h"', f"unsigned char in[] = {{{table}}};"]
    calls = []
    for number in range(LOOPS):
        element = rng.choice(["char", "short", "int", "long"])
        index = rng.choice(["int", "long"])
        steps = rng.choice(["i = 0; i < n; ++i", "i = n - 1; i >= 0; --i", "i = 0; i > -n; --i"])
        lines.append(
            f"__attribute__((noinline)) void loop{number}({element}* p, char* q, int n) "
            f"{{ for ({index} {steps}) {{ {random_body(rng)} }} }}"
        )
        start = number * ROOM
        count = rng.choice([0, 1, 2, rng.randrange(70), rng.randrange(70)])
        calls.append(f"loop{number}((void*)(m + {start + 2304}), m + {start + 256}, {count});")
    lines += ["int main(int argc, char** argv) { char* m = map_file(argv[1]);", *calls]
    return "\n".join([*lines, "commit_and_crash(m); }"])


@pytest.mark.parametrize("major", MAJORS)
@pytest.mark.parametrize(("seed", "flags"), list(enumerate(["-O1", "-O3", "-Os", "-flto=thin"])))
def test_random_loops_mark_what_they_write_and_no_more(pmem_folder, seed, flags, major):
    source = pmem_folder / "loops.c"
    source.write_text(random_program(100 * major + seed))
    program = build(pmem_folder / "program", source, flags, "-DBACKGROUND=0xee", major=major)
    expected = committed_by(build(pmem_folder / "plain", source, "-O0", plain=True))
    assert any(expected)
    assert differences(committed_by(program), expected) == []
