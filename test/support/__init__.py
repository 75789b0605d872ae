"""What the black-box tests share. The fixtures are in ../conftest.py.

build    where the build is, and compiling a test program with or without Snapshot
process  running programs and the snapshot command, and reading Snapshot's messages
puppet   a compiled program that makes the calls that a test asks for
files    the file that most tests start from, and what a crash leaves of it
kills    killing a writer at random, and checking what it left
disk     a small ext4 whose power can be cut
needs    skipping a test that this machine cannot run, except in CI
"""
