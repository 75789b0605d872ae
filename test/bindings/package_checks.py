"""The installed package's behaviour. test_python.py runs this with the Python that has it."""

import errno
import gc
import mmap
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import snapshot

SIZE = 1 << 16


@pytest.fixture
def path(tmp_path):
    return tmp_path / "données d'été"


@pytest.fixture
def file(path):
    with snapshot.open(path, size=SIZE) as opened:
        yield opened


def committed(path):
    with snapshot.view(path) as view:
        return view[:4]


def python(code, *arguments):
    command = [sys.executable, "-c", f"import os, sys, snapshot\n{code}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_a_transaction_commits_an_array_that_is_no_copy(file, path):
    weights = file.array("float32", shape=(16, 16), offset=64)
    before = file.number
    with file.transaction():
        weights[3] += 1
    assert file.number == before + 1
    assert np.frombuffer(path.read_bytes(), "float32")[16 + 48 : 16 + 65].tolist() == [1] * 16 + [0]


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_any_exception_rolls_a_transaction_back(file, path, failure):
    file[:4] = b"kept"
    with pytest.raises(failure), file.transaction():
        file[:4] = b"lost"
        raise failure
    assert file[:4] == committed(path) == b"kept"


def test_ctrl_c_in_the_last_line_of_a_block_rolls_back(file):
    with pytest.raises(KeyboardInterrupt), file.transaction():
        file[0] = 1
        os.kill(os.getpid(), signal.SIGINT)
    assert file[0] == 0


def test_the_end_of_an_open_block_commits_and_an_exception_discards(path):
    with snapshot.open(path, size=4) as file:
        file[:] = b"kept"
    with pytest.raises(KeyError), snapshot.open(path) as file:
        file.array()[:] = 7
        raise KeyError
    assert path.read_bytes() == b"kept"
    assert os.listdir(path.parent) == [path.name]


def test_a_size_only_grows_a_file(path):
    path.write_bytes(b"abcd")
    for size, length in ((2, 4), (6, 6), (None, 6)):
        with snapshot.open(path, size=size) as file:
            assert len(file) == length
    assert path.read_bytes() == b"abcd\0\0"


def test_it_reads_and_writes_as_an_mmap_does(file):
    def use(buffer):
        buffer.write(b"one\ntwo\n")
        buffer[20:23] = b"far"
        buffer.seek(0)
        return buffer.readline(), buffer.read(2), buffer.tell(), buffer.find(b"far"), buffer[-1]

    assert use(file) == use(mmap.mmap(-1, SIZE))


def test_a_refresh_never_moves_a_live_array(file, path):
    with snapshot.view(path) as view:
        old = view.array()
        file[0] = 1
        file.commit()
        assert view[0] == 0
        view.refresh()
        assert (old[0], view.array()[0], view.number) == (0, 1, file.number)
        with pytest.raises(ValueError, match="read-only"):
            old[0] = 2
    assert old[0] == 0


def test_closing_under_a_live_array_does_not_crash(path):
    with snapshot.open(path, size=SIZE) as file:
        array = file.array()
        part = array[10:]
        array[10] = 5
    del file
    gc.collect()
    assert part[0] == 5
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1
    part[0] = 6  # numpy has not told of this one, whose store goes nowhere.
    with snapshot.open(path) as again:
        assert again[10] == 5


def test_a_closed_file_raises(file):
    file.close()
    for use in (len, lambda file: file.commit(), lambda file: file.array()):
        with pytest.raises(ValueError, match="closed"):
            use(file)
    with pytest.raises(TypeError, match="by its name"):
        pickle.dumps(file)


@pytest.mark.parametrize("order", "CF")
def test_memmap_writes_what_numpys_does(tmp_path, order):
    for module in (np, snapshot):
        name = tmp_path / module.__name__
        array = module.memmap(name, "int16", "w+", 5, (30, 7), order)
        array[2:9, 1] = -3
        array.flush()
        del array
        array = module.memmap(name, dtype="int16", offset=5, shape=300)
        array[-1] = 9
        assert isinstance(array, np.memmap)
        del array
        copy = module.memmap(name, mode="c")
        copy[:] = 1
    assert (tmp_path / "snapshot").read_bytes() == (tmp_path / "numpy").read_bytes()


def test_the_old_contents_last_until_the_first_commit_of_w_plus(path):
    path.write_bytes(b"kept")
    python("a = snapshot.memmap(sys.argv[1], mode='w+', shape=9); a[:] = 1; os.abort()", path)
    assert committed(path) == b"kept"


def test_load_maps_a_npy_file(tmp_path):
    name = tmp_path / "array.npy"
    np.save(name, np.asfortranarray(np.arange(6.0).reshape(2, 3)))
    array = snapshot.load(name)
    with array.base.transaction():
        array[1, 0] = -1
    assert np.load(name).tolist() == snapshot.load(name, None).tolist() == [[0, 1, 2], [-1, 4, 5]]
    array.base.close()
    name.write_bytes(b"something else")
    with pytest.raises(ValueError, match=r"array\.npy.* is not a \.npy file"):
        snapshot.load(name)


def test_numpy_save_is_reported_at_the_next_commit(tmp_path):
    name = tmp_path / "array.npy"
    np.save(name, np.zeros(100))
    code = """
import numpy, time
array = snapshot.load(sys.argv[1])
array[0] = 1
array.flush()
time.sleep(0.02)  # A file's time is no finer than the kernel's tick.
numpy.save(sys.argv[1], numpy.full(100, 7.0))
array[1] = 1
try:
    array.flush()
except OSError as error:
    print(error.errno, error.filename, error.strerror)
"""
    output = python(code, name).stdout
    if "LD_PRELOAD" in os.environ:  # Then it is no other route.
        assert np.load(name)[:3].tolist() == [7, 1, 7]
    else:
        assert output.startswith(f"{errno.ESTALE} {name} it was written by a route")
        assert np.load(name).tolist() == [7] * 100


def test_errors_are_oserrors_with_snapshots_words(file, path):
    with pytest.raises(FileNotFoundError) as missing:
        snapshot.open(path.with_name("missing"))
    assert missing.value.filename == str(path.with_name("missing"))
    refusal = python("snapshot.open(sys.argv[1])", path).stderr.splitlines()[-1]
    assert refusal.startswith(f"OSError: [Errno {errno.EBUSY}] process {os.getpid()} is writing it")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("u8", SIZE), "needs"),
        (("u1", 1, -1), "offset"),
        ((object,), "pointers"),
        (("S7",), "shape"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(file, arguments, words):
    with pytest.raises(ValueError, match=words):
        file.array(*arguments)


def test_a_commit_lets_other_threads_run(file):
    """It waits for this thread's transaction, which could not end if it kept the GIL."""
    is_calling = threading.Event()
    committer = threading.Thread(target=lambda: (is_calling.set(), file.commit()))
    with file.transaction():
        committer.start()
        is_calling.wait()
        committer.join(0.05)
        assert committer.is_alive()
    committer.join()


def test_a_wait_for_a_transaction_can_time_out(file):
    failures = []

    def wait():
        with pytest.raises(TimeoutError) as failure, file.transaction(timeout=0.01):
            pass
        failures.append(failure.value.strerror)

    with file.transaction():
        (waiter := threading.Thread(target=wait)).start()
        waiter.join()
    assert "has a transaction open" in failures[0]


def test_forked_workers_share_a_large_file(path):
    path.write_bytes(b"\0" * (80 << 20))
    with snapshot.open(path) as file:
        counts = file.array("int64")

        def count(worker):
            for _ in range(20):
                with file.transaction():
                    counts[0] += 1
            counts[worker] = worker

        fork = multiprocessing.get_context("fork")
        workers = [fork.Process(target=count, args=(number,)) for number in (1, 2, 3)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        assert [worker.exitcode for worker in workers] == [0, 0, 0]
    assert np.fromfile(path, "int64", 4).tolist() == [60, 1, 2, 3]


def test_a_process_that_dies_in_a_transaction_is_rolled_back(path):
    code = "f = snapshot.open(sys.argv[1], share=True)\nwith f.transaction(): f[0] = 1; os.abort()"
    with snapshot.open(path, size=SIZE, share=True) as file:
        assert python(code, path).returncode == -signal.SIGABRT
        with file.transaction():
            assert file[0] == 0


@pytest.mark.parametrize(("end", "kept"), [("pass", 1), ("raise KeyError", 0), ("os.abort()", 0)])
def test_a_file_that_stays_open_is_committed_only_by_a_good_end(path, end, kept):
    python(f"f = snapshot.open(sys.argv[1], size=4); f[0] = 1; {end}", path)
    assert committed(path)[0] == kept
